// What the hooks ask of the copy of this package that is containing a call. Copies of different
// versions share the hooks, so members can only be added, and only as optional ones.

import type { ChildProcess } from 'node:child_process'
import type { RuntimeOptions, SyncOptions, SyncResult } from './internals.ts'

/** One copy's way to contain a call. */
export interface Container {
  /** Set if the call must fail rather than be left to the runtime. */
  readonly restrictions?: { refuse(cause: string): never } | undefined
  /** Called from the child's constructor. */
  containChild(child: ChildProcess): void
  /** On Bun and Deno, starts the child. To leave that to the runtime, it returns the cause. */
  spawnChild?(child: ChildProcess, options: RuntimeOptions): string | undefined
  /** Returns `undefined` to leave the call to Node. */
  runSync(options: SyncOptions): SyncResult | undefined
}
