import type { ProcessInfo } from './handle.js'
import type { RunResult } from './run.js'

/** One of spawnkeep's own codes, or an errno such as `'ENOENT'`. `docs/api.md` explains each. */
export type ErrorCode =
  | 'BAD_FRAME'
  | 'COMMAND_FAILED'
  | 'DISPOSED'
  | 'ERR_ACCESS_DENIED'
  | 'JOB_LIMIT'
  | 'KEEPER_LOST'
  | 'NAME_TAKEN'
  | 'NOT_READY'
  | 'OUTPUT_LIMIT'
  | 'SURVIVORS'
  | 'TRANSPORT_LOST'
  | 'UNKNOWN_JOB'
  | 'UNSUPPORTED'
  | (string & {})

/**
 * Every error that has a code is one of these, except for a bad argument.
 *
 * @example
 * await run({ argv: ['make'], check: true }).catch((error) => {
 *   if (error instanceof CommandError && error.code === 'COMMAND_FAILED') console.log(error.result?.stderr)
 * })
 */
export declare class CommandError extends Error {
  /** What went wrong. A failed start has the errno of the step that failed. */
  code: ErrorCode
  /** The file or directory at fault. */
  path?: string
  /** With `SURVIVORS`, the processes that outlasted KILL. */
  survivors?: ProcessInfo[]
  /** With `COMMAND_FAILED` and `OUTPUT_LIMIT`, what `run` would have resolved with. */
  result?: RunResult<string | Buffer>
}
