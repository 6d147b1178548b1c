// The system that the host runs on.

import { sep } from 'node:path'

/** Test suites often redefine `process.platform`, so that is not what this goes by. */
export const isWindows = sep === '\\'
