import type { PassThrough } from 'node:stream'
import type { Handle, Tree } from './handle.js'
import type { Collect, OutputReader } from './output.js'
import type { CommandSpec, Leftovers } from './spec.js'

export interface TerminalSpec extends CommandSpec {
  /** Default: 24. */
  rows?: number | undefined
  /** Default: 80. */
  cols?: number | undefined
  /** Collects the output in place of streaming it. */
  collect?: Collect | undefined
  /** Keeps an emulated screen, which also answers the program's queries. Each side is then at most 1000. */
  screen?: boolean | undefined
  /** How long after the root exits its jobs' output still reaches `output`. Default: 250. */
  drainMs?: number | undefined
  /**
   * After the root exits, goes on reading until the output has been silent this long. `drainMs` is then the
   * longest that this may take, and defaults to 10,000. Default: output does not prolong the drain.
   */
  drainIdleMs?: number | undefined
  /** Default: `'keep'`. */
  leftovers?: Leftovers | undefined
}

/** What a terminal shows. */
export interface Screen {
  /** One for each row, without the spaces at its end. */
  lines: string[]
  /** Counted from 0. */
  cursor: { row: number; col: number }
  /** Whether the program has switched to the alternate screen, as editors and pagers do. */
  alternate: boolean
}

/** A command on a pseudo-terminal. Disposing of it terminates the tree and waits for the proof. */
export interface Terminal
  extends
    Tree,
    AsyncDisposable,
    Pick<
      Handle,
      'pid' | 'tag' | 'done' | 'timedOut' | 'usage' | 'waitForExit' | 'processes' | 'ref' | 'unref'
    > {
  /** Ends after the last byte. Empty if `collect` was given. */
  readonly output: PassThrough
  readonly collected: OutputReader | undefined
  /** Resolves once the terminal has taken all of `data`. */
  write(data: string | Uint8Array): Promise<void>
  /** Presses keys such as `'Enter'`, `'Up'`, `'Ctrl+C'` and `'F5'`, in the mode that the program has set on the screen. */
  press(...keys: string[]): Promise<void>
  /** Needs `screen: true`. After the exit, it gives the last screen. */
  screen(): Promise<Screen>
  /** After the exit, does nothing. */
  resize(size: { rows: number; cols: number }): Promise<void>
  /** The foreground group, and whether it is blocked waiting for this terminal's input. */
  inspectForeground(): Promise<{ processGroupId: number; inputWaiting: boolean } | undefined>
  /** Resolves with the group that was signalled. */
  signalForeground(signal: NodeJS.Signals): Promise<number>
  /** Resolves with the proof. */
  terminate(): Promise<void>
}
