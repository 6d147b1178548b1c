import type { ProcessInfo } from './handle.js'
import type { RunResult } from './run.js'

/** Every error that has a code is one of these, except for a bad argument. `docs/api.md` lists the codes. */
export declare class CommandError extends Error {
  code: string
  /** The file or directory at fault. */
  path?: string
  /** With `SURVIVORS`, the processes that outlasted KILL. */
  survivors?: ProcessInfo[]
  /** With `COMMAND_FAILED` and `OUTPUT_LIMIT`, what `run` would have resolved with. */
  result?: RunResult<string | Buffer>
}
