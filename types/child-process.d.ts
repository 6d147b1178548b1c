import 'node:child_process'
import type { Handle } from './handle.js'

export * from 'node:child_process'

/** What a contained child has beside Node's own members. */
export type Contained = Pick<Handle, 'done' | 'terminate' | 'waitForExit' | 'processes' | 'release'>

// Merging keeps each overload of whichever @types/node is installed. The price is that a child of
// plain `node:child_process` appears to have these members too, which is true only under `register`.
declare module 'child_process' {
  interface ChildProcess extends Contained {}
  interface ProcessEnvOptions {
    /** spawnkeep: from TERM to KILL, when the tree is ended. Default: `SPAWNKEEP_GRACE_MS`, or else 2000. */
    graceMs?: number | undefined
  }
}
