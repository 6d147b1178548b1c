import type { PassThrough } from 'node:stream'
import type { Handle, Tree } from './handle.js'
import type { Collect, OutputReader } from './output.js'
import type { CommandSpec, Leftovers } from './spec.js'

/** What `spawnTerminal` takes. */
export interface TerminalSpec extends CommandSpec {
  /** The height, in characters. Default: 24. */
  rows?: number | undefined
  /** The width, in characters. Default: 80. */
  cols?: number | undefined
  /** Collects the output in place of streaming it. Default: it is streamed to `output`. */
  collect?: Collect | undefined
  /** Keeps an emulated screen, which also answers the program's queries. Each side is then at most 1000. Default: `false`. */
  screen?: boolean | ScreenSpec | undefined
  /** How long after the root exits its jobs' output still reaches `output`. Default: 250. */
  drainMs?: number | undefined
  /**
   * After the root exits, goes on reading until the output has been silent this long. `drainMs` is then the
   * longest that this may take, and defaults to 10,000. Default: output does not prolong the drain.
   */
  drainIdleMs?: number | undefined
  /** What becomes of processes that outlive the root. Default: `'keep'`. */
  leftovers?: Leftovers | undefined
}

/** The settings of an emulated screen. */
export interface ScreenSpec {
  /** How many rows of history to keep: at most 100,000, and no more than fit in 32 MiB. Default: 0. */
  scrollback?: number | undefined
}

/** What `screen` and `screens` take. */
export interface ScreenOptions {
  /** Adds `spans`, which have the colours and attributes. Default: `false`. */
  styles?: boolean | undefined
}

/** What a terminal shows. */
export interface Screen {
  /** One for each row, without the spaces at its end. */
  lines: string[]
  /** Where the next character goes. */
  cursor: {
    /** An index of `lines`. */
    row: number
    /** Counted from 0. A wide character takes two columns. */
    col: number
  }
  /** Whether the program has switched to the alternate screen, as editors and pagers do. */
  alternate: boolean
  /** With `scrollback`: the rows that have scrolled off the main screen, oldest first. */
  history?: string[]
  /** With `styles`: one list for each line of `history`, and then one for each of `lines`. */
  spans?: Span[][]
}

/** A stretch of a row in one style. Spaces at a row's end are included only where they show, as on a coloured bar. */
export interface Span {
  /** The characters, with a space for each empty cell. */
  text: string
  /** The text's colour: an index of the 256-colour palette, or `'#rrggbb'`. It is absent for the default colour. */
  fg?: number | string
  /** The background's colour, in the same form as `fg`. */
  bg?: number | string
  /** Set for bold text. */
  bold?: true
  /** Set for faint text. */
  dim?: true
  /** Set for italic text. */
  italic?: true
  /** Set for any kind of underline. */
  underline?: true
  /** Set if the two colours are to be swapped when it is drawn. */
  inverse?: true
  /** Set for text that is crossed out. */
  strikethrough?: true
}

/** A command on a pseudo-terminal. Disposing of it terminates the tree and waits for the proof. */
export interface Terminal
  extends
    Tree,
    AsyncDisposable,
    Pick<
      Handle,
      'pid' | 'tag' | 'done' | 'timedOut' | 'usage' | 'kill' | 'waitForExit' | 'processes' | 'ref' | 'unref'
    > {
  /** The bytes that the program writes. It ends after the last one, and is empty if `collect` was given. */
  readonly output: PassThrough
  /** The collected output, if `collect` was given. */
  readonly collected: OutputReader | undefined
  /**
   * Types `data`, and resolves once the terminal has taken all of it.
   *
   * @throws `EPIPE` after the exit.
   * @example
   * await terminal.write('ls\r')
   */
  write(data: string | Uint8Array): Promise<void>
  /**
   * Presses keys such as `'Enter'`, `'Up'`, `'Ctrl+C'` and `'F5'`, in the mode that the program has set on the screen.
   *
   * @throws A `TypeError` for an unknown key, and then sends none. `EPIPE` after the exit.
   * @example
   * await terminal.press('Escape', ':', 'q', 'Enter')
   */
  press(...keys: string[]): Promise<void>
  /**
   * Pastes text. If the program has asked for bracketed paste, it takes tabs and line ends as text, and not as keys.
   *
   * @throws A `TypeError` if the terminal has no screen. `EPIPE` after the exit.
   * @example
   * await terminal.paste('if ready:\n\tstart()')
   */
  paste(text: string): Promise<void>
  /**
   * What the terminal shows now. After the exit, it gives the last screen.
   *
   * @throws A `TypeError` if the terminal has no screen.
   * @example
   * const { lines, spans } = await terminal.screen({ styles: true })
   */
  screen(options?: ScreenOptions): Promise<Screen>
  /**
   * The history and the screen as one text, in which a line that the terminal has wrapped is whole again.
   * It has no spaces at the end of a line, and no empty lines at its end.
   *
   * @throws A `TypeError` if the terminal has no screen.
   * @example
   * const log = await terminal.text()
   */
  text(): Promise<string>
  /**
   * Yields the screen, and then the newest one after each change, until the last. A slow reader skips screens.
   *
   * @throws A `TypeError` if the terminal has no screen.
   * @example
   * for await (const { lines } of terminal.screens()) console.log(lines.join('\n'))
   */
  screens(options?: ScreenOptions): AsyncIterable<Screen>
  /**
   * Sets the size, which sends SIGWINCH. After the exit, it does nothing.
   *
   * @throws A `RangeError` for a side below 1, or above 1000 with a screen.
   * @example
   * await terminal.resize({ rows: 40, cols: 120 })
   */
  resize(size: {
    /** The new height. */
    rows: number
    /** The new width. */
    cols: number
  }): Promise<void>
  /**
   * Describes the foreground group, which is the job that the keyboard goes to. After the exit, there is none.
   *
   * @throws `KEEPER_LOST` or `TRANSPORT_LOST` if the tree can no longer be asked.
   * @example
   * const isAtPrompt = (await terminal.inspectForeground())?.inputWaiting
   */
  inspectForeground(): Promise<
    | {
        /** The group's id, on the runtime's machine. */
        processGroupId: number
        /** Whether it is blocked waiting for this terminal's input. */
        inputWaiting: boolean
      }
    | undefined
  >
  /**
   * Signals the foreground group, and resolves with its id.
   *
   * @throws `ESRCH` after the exit. A `TypeError` for an unknown signal.
   * @example
   * await terminal.signalForeground('SIGINT')
   */
  signalForeground(signal: NodeJS.Signals): Promise<number>
  /**
   * Ends the program, its jobs and their daemons, and resolves with the proof that they are gone.
   *
   * @throws `SURVIVORS`, `KEEPER_LOST` or `TRANSPORT_LOST` if there can be no proof.
   * @example
   * await terminal.terminate()
   */
  terminate(): Promise<void>
}
