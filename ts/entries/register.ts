// `spawnkeep/register`: makes `node:child_process` itself contained.

import { isNode } from '../child-process/recognise.ts'
import { registerLazily } from '../child-process/register.ts'
import { mainGlobal } from '../support/thread.ts'

const core = (): typeof import('../child-process/index.ts') => require('../child-process/index.ts')

// Only the core can hook Bun and Deno. And a test runner's `require` stops working with its vm context,
// which the hooks outlive.
if (isNode && mainGlobal === globalThis) registerLazily(() => core().containment)
else core().register()
