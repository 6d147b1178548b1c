import type { RefusedConnection } from './confine.js'
import type { EndedBy, Outcome, ProcessInfo } from './handle.js'
import type { TreeUsage, Usage } from './limits.js'
import type { Collect, OutputSummary, Plain } from './output.js'
import type { CommandSpec, Leftovers } from './spec.js'

/** What `run` takes. */
export interface RunSpec extends CommandSpec {
  /** Written to stdin, which is then closed. Default: stdin is empty. */
  input?: string | Uint8Array | AsyncIterable<string | Uint8Array> | undefined
  /** The most that is kept of each stream, from its start and its end together. Default: 256 KiB. */
  maxBytes?: number | undefined
  /** How much of that comes from the start. Default: half of `maxBytes`. */
  headBytes?: number | undefined
  /** A second cap for each stream, in lines. Default: none. */
  maxLines?: number | undefined
  /** Keeps each stream that passes the cap whole, in a file. Default: no files. */
  spill?: Collect['spill']
  /** Puts all output in `stdout`, in the order in which it was written. Default: `false`. */
  mergeStderr?: boolean | undefined
  /** How long after the root exits to wait for other processes to close its output. Default: 250. */
  drainMs?: number | undefined
  /**
   * After the root exits, goes on reading until the output has been silent this long. `drainMs` is then the
   * longest that this may take, and defaults to 10,000. Default: output does not prolong the drain.
   */
  drainIdleMs?: number | undefined
  /** What becomes of processes that outlive the root and the drain. Default: `'terminate'`. */
  leftovers?: Leftovers | undefined
  /** Sees all the output as it comes, whatever the caps. If it throws, the tree is ended and `run` rejects. */
  onOutput?: ((text: string, stream: 'stdout' | 'stderr') => void) | undefined
  /** Rejects with `COMMAND_FAILED`, unless the command exited with 0 by itself. Default: `false`. */
  check?: boolean | undefined
  /** With `'fail'`, output past the cap ends the tree and rejects with `OUTPUT_LIMIT`. Default: `'omit'`, but `'fail'` for buffers. */
  overflow?: 'omit' | 'fail' | undefined
  /** `'buffer'`, or the WHATWG label of the output's encoding. Default: UTF-8. */
  encoding?: 'buffer' | (string & {}) | undefined
  /** Renders the output before the cap is applied, and cuts between lines. Spill files stay raw. Default: `false`. */
  plain?: Plain | undefined
}

/** How a command ended, and what it printed. */
export interface RunResult<Output = string> extends Outcome {
  /** What it printed. Past the cap, text has a marker in the place of its middle. */
  stdout: Output
  /** The same for stderr. It is empty with `mergeStderr`. */
  stderr: Output
  /** Whether the cap left something out, or `plain` clipped a line or replaced binary data. */
  truncated: boolean
  /** Each stream's size and spill file. */
  output: Record<'stdout' | 'stderr', OutputSummary>
  /** The first thing that began to end the tree, or else `'exit'`. */
  endedBy: EndedBy
  /** Whether `timeoutMs` or `idleTimeoutMs` began to end the tree. */
  timedOut: boolean
  /** Whether the spec's `signal` did. */
  cancelled: boolean
  /** The time from the call to the result. */
  durationMs: number
  /** What was alive after the drain, whatever became of it. */
  leftovers: ProcessInfo[]
  /** What the root used. It is not set if the command never ran. */
  usage: Usage | undefined
  /** What the whole tree used. */
  treeUsage: TreeUsage
  /** The first 100 distinct connections that the proxy of `confine.network.domains` turned down. */
  refusedConnections: RefusedConnection[]
  /** The first 100 paths that match `confine.hide` or `confine.readOnly`, and came to exist while the tree lived. */
  appeared: string[]
}
