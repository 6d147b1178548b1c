// `spawnkeep/register`: makes `node:child_process` itself contained.

import { register } from '../core.ts'

register()
