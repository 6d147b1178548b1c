// `spawnkeep/register`: makes `node:child_process` itself contained.

import { isNode } from '../child-process/recognise.ts'
import { registerLazily } from '../child-process/register.ts'
import type * as Core from '../core.ts'
import { mainGlobal } from '../thread.ts'

const core = (): typeof Core => require('../core.ts')

// Only the core can hook Bun and Deno. And a test runner's `require` stops working with its vm context,
// which the hooks outlive.
if (isNode && mainGlobal === globalThis) registerLazily(() => core().containment)
else core().register()
