import 'node:child_process'
import type { Handle } from './handle.js'
import type { CommandSpec } from './spec.js'

export * from 'node:child_process'

/** What a contained child has beside Node's own members. */
export type Contained = Pick<Handle, 'done' | 'terminate' | 'waitForExit' | 'processes' | 'release'>

// Merging keeps each overload of whichever @types/node is installed. The price is that a child of
// plain `node:child_process` appears to have these members too, which is true only under `register`.
declare module 'child_process' {
  interface ChildProcess extends Contained {
    /**
     * spawnkeep: with `tree`, signals every member of the child's tree, also after the child has exited.
     *
     * @throws `UNSUPPORTED` if `tree` is set and the child is not contained.
     * @example
     * child.kill('SIGINT', { tree: true })
     */
    kill(
      signal: NodeJS.Signals | number | undefined,
      options: {
        /** Signals every member. Default: `false`. */
        tree?: boolean | undefined
      },
    ): boolean
  }
  // A call that cannot enforce one of these restrictions throws, and its program does not run.
  interface ProcessEnvOptions extends Pick<
    CommandSpec,
    'confine' | 'treeLimits' | 'limits' | 'nice' | 'oomScoreAdj' | 'user' | 'cgroup'
  > {
    /** spawnkeep: from TERM to KILL, when the tree is ended. Default: `SPAWNKEEP_GRACE_MS`, or else 2000. */
    graceMs?: number | undefined
  }
}
