import type { RefusedConnection } from './confine.js'
import type { EndedBy, Outcome, ProcessInfo } from './handle.js'
import type { TreeUsage, Usage } from './limits.js'
import type { Collect, OutputSummary, Plain } from './output.js'
import type { CommandSpec, Leftovers } from './spec.js'

export interface RunSpec extends CommandSpec {
  input?: string | Uint8Array | AsyncIterable<string | Uint8Array> | undefined
  /** For each stream, head and tail together. Default: 256 KiB. */
  maxBytes?: number | undefined
  /** Default: half of `maxBytes`. */
  headBytes?: number | undefined
  /** For each stream, head and tail together. */
  maxLines?: number | undefined
  spill?: Collect['spill']
  mergeStderr?: boolean | undefined
  /** Default: 250. */
  drainMs?: number | undefined
  /**
   * After the root exits, goes on reading until the output has been silent this long. `drainMs` is then the
   * longest that this may take, and defaults to 10,000. Default: output does not prolong the drain.
   */
  drainIdleMs?: number | undefined
  /** Default: `'terminate'`. */
  leftovers?: Leftovers | undefined
  /** Sees all the output as it comes, whatever the caps. */
  onOutput?: ((text: string, stream: 'stdout' | 'stderr') => void) | undefined
  /** Rejects with `COMMAND_FAILED`, unless the command exited with 0 by itself. */
  check?: boolean | undefined
  /** With `'fail'`, output past the cap ends the tree and rejects with `OUTPUT_LIMIT`. Default: `'omit'`, but `'fail'` for buffers. */
  overflow?: 'omit' | 'fail' | undefined
  /** `'buffer'`, or the WHATWG label of the output's encoding. Default: UTF-8. */
  encoding?: 'buffer' | (string & {}) | undefined
  /** Renders the output before the cap is applied, and cuts between lines. Spill files stay raw. */
  plain?: Plain | undefined
}

export interface RunResult<Output = string> extends Outcome {
  stdout: Output
  stderr: Output
  /** Whether the cap left something out, or `plain` clipped a line. */
  truncated: boolean
  output: Record<'stdout' | 'stderr', OutputSummary>
  endedBy: EndedBy
  timedOut: boolean
  cancelled: boolean
  durationMs: number
  /** What was alive after the drain, whatever became of it. */
  leftovers: ProcessInfo[]
  usage: Usage | undefined
  treeUsage: TreeUsage
  /** The first 100 distinct connections that the proxy of `confine.network.domains` turned down. */
  refusedConnections: RefusedConnection[]
}
