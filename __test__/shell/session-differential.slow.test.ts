// Many random histories, each given to a session and to one long-lived shell.

import { compareSessions } from './differential.ts'

compareSessions(200)
