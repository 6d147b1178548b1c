// A few random histories. The slow suite has many more.

import { compareSessions } from './differential.ts'

compareSessions(12)
