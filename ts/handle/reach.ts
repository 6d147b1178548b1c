// The ways to wait for a tree and to reach its ports, which are loaded at their first use.

import { lazy } from '../support/lazy.ts'

export const waiting = lazy<typeof import('../wait/ready.ts')>(() => require('../wait/ready.ts'))
export const forwarding = lazy<typeof import('../forward/forward.ts')>(() => require('../forward/forward.ts'))
