import type { RefusedConnection } from './confine.js'
import type { EndedBy, Handle, Outcome, Port } from './handle.js'
import type { Collect, Plain } from './output.js'
import type { Runtime } from './runtime.js'
import type { CommandSpec, Leftovers } from './spec.js'
import type { ScreenSpec, Terminal, TerminalSpec } from './terminal.js'

/**
 * Makes a table of background commands, which are started, polled and stopped by id.
 *
 * @throws A `TypeError` or `RangeError` for a bad option.
 * @example
 * await using jobs = createJobs()
 * const id = jobs.start('chat-1', { argv: ['npm', 'test'], plain: true })
 * console.log((await jobs.poll('chat-1', id, { waitMs: 10_000 })).stdout)
 */
export declare function createJobs(options?: JobsOptions): Jobs

/** What `createJobs` takes. */
export interface JobsOptions {
  /** Where the jobs run. Default: this machine. */
  runtime?: Runtime | undefined
  /** The most running jobs for each owner. Default: 16. */
  maxJobs?: number | undefined
  /** The most output in one poll, both streams together. Default: 6000. */
  maxPollBytes?: number | undefined
}

/** What `jobs.start` takes. */
export interface JobSpec extends CommandSpec {
  /** Opens a pipe for `write`. Default: `false`. */
  stdin?: boolean | undefined
  /** Runs on a pseudo-terminal, which `write` types into. All output is then in `stdout`. Default: `false`. */
  terminal?: boolean | JobTerminal | undefined
  /** Puts all output in `stdout`, in the order in which it was written. Default: `false`. */
  mergeStderr?: boolean | undefined
  /** Renders each poll's output before the cap is applied, and cuts between lines. Default: `false`. */
  plain?: Plain | undefined
  /** How long after the root exits the job goes on reading its output before it acts on `leftovers`. Default: 250. */
  drainMs?: number | undefined
  /** Goes on reading until the output has been silent this long. `drainMs` then defaults to 10,000. */
  drainIdleMs?: number | undefined
  /** What becomes of processes that outlive the root. Default: `'keep'`, under which the job runs on. */
  leftovers?: Leftovers | undefined
  /** Keeps each long stream whole, in the files of `spillPaths`. Default: no files. */
  spill?: Collect['spill']
}

/** A job's terminal. */
export interface JobTerminal extends Pick<TerminalSpec, 'rows' | 'cols'> {
  /** Its emulated screen, as in `spawnTerminal`. Default: `true`. */
  screen?: boolean | ScreenSpec | undefined
  /** Short for `screen: { scrollback }`. Default: 0. */
  scrollback?: number | undefined
}

/** How a poll waits, and how much it gives. */
export interface JobWait {
  /** How long to wait for the job's end, or for `until`. Default: 0. */
  waitMs?: number | undefined
  /** Ends the wait once the new output has this in it. */
  until?: string | RegExp | undefined
  /** Also ends the wait once the root has exited, the job's terminal (if it has one) awaits input, or the tree listens on a port. */
  wakeOn?: readonly ('exit' | 'prompt' | 'port')[] | undefined
  /** The most output in this poll. Default: `maxPollBytes`. */
  maxBytes?: number | undefined
  /** Ends the wait. The poll resolves as usual, and the job runs on. */
  signal?: AbortSignal | undefined
}

/** A job's state, and its output since the last poll. */
export interface JobPoll extends Outcome {
  /** It is `'running'` while any process of the job lives. Any other status is the final result. */
  status: 'running' | 'exited' | 'failed' | 'stopped'
  /** New since the last poll. Over the cap: the head, a marker and the tail. */
  stdout: string
  /** The same for stderr. It is empty with `terminal` or `mergeStderr`. */
  stderr: string
  /** Whether the cap or `plain` left something out of this poll. */
  truncated: boolean
  /** Whether `until` was found. */
  matched: boolean
  /** What `until` matched, followed by its groups. */
  match?: string[]
  /** The first thing that began to end the job. Otherwise it is `'exit'`, once the root has exited. */
  endedBy: EndedBy | undefined
  /** Whether the program on the job's terminal is waiting for input. */
  inputWaiting: boolean
  /** Set if `wakeOn` has `'port'`. */
  ports?: Port[]
  /** Whether `timeoutMs` or `idleTimeoutMs` ended it. */
  timedOut: boolean
  /** The paths that match `confine.hide` or `confine.readOnly`, and have come to exist since the last poll. */
  appeared: string[]
  /** What the proxy of `confine.network.domains` has turned down since the last poll, and had not before. */
  refusedConnections: RefusedConnection[]
  /** The files that `spill` has made so far. */
  spillPaths: {
    /** The file that holds all of stdout. */
    stdout?: string
    /** The file that holds all of stderr. */
    stderr?: string
  }
  /** Why it failed, in at most 512 bytes. */
  error?: string
}

/** One job in a list. */
export interface JobEntry {
  /** What `start` returned. */
  id: string
  /** The program and its arguments. */
  argv: string[]
  /** The spec's label. */
  tag?: string
  /** As in a poll. */
  status: JobPoll['status']
  /** The root's. It is -1 after a failed start, and while a start is stalled or still on its way to a far side. */
  pid: number
  /** When `start` was called, as `Date.now()` gives it. */
  startedAt: number
  /** The root's, once it has exited with one. */
  exitCode: number | null
}

/** A job runs while any of its tree lives. Its final result is handed out once. */
export interface Jobs extends AsyncDisposable {
  /**
   * Starts a job for `owner`, which is any string, and returns its id. A failed start shows in its first poll.
   *
   * @throws `JOB_LIMIT` if the owner has too many running jobs. A `TypeError` or `RangeError` for a bad spec.
   * @example
   * const id = jobs.start('chat-1', { argv: ['npm', 'run', 'dev'], plain: true })
   */
  start(owner: string, spec: JobSpec): string
  /**
   * The status, and the output since the last poll. By default it does not wait.
   *
   * @throws `UNKNOWN_JOB` if this owner has no such job, or its final result has been handed out.
   * @example
   * const { stdout, matched } = await jobs.poll('chat-1', id, { until: /ready/, waitMs: 30_000 })
   */
  poll(owner: string, id: string, wait?: JobWait): Promise<JobPoll>
  /**
   * Writes to the job's stdin or terminal.
   *
   * @throws `UNKNOWN_JOB`. A `TypeError` if the job takes no input. `EPIPE` once it has closed its input.
   * @example
   * await jobs.write('chat-1', id, 'yes\n', { end: true })
   */
  write(
    owner: string,
    id: string,
    data: string | Uint8Array,
    options?: {
      /** Closes a piped stdin after `data`. Default: `false`. */
      end?: boolean | undefined
    },
  ): Promise<void>
  /**
   * Ends all of the job's processes, and resolves with the final result once they are gone.
   *
   * @throws `UNKNOWN_JOB`. `SURVIVORS`, `KEEPER_LOST` or `TRANSPORT_LOST` if there can be no proof.
   * @example
   * const { status, stdout } = await jobs.stop('chat-1', id)
   */
  stop(owner: string, id: string): Promise<JobPoll>
  /**
   * Resolves with the job's handle or terminal, for a UI. Reading its collectors takes nothing from `poll`.
   *
   * @throws `UNKNOWN_JOB` if this owner has no such job, or its final result has been handed out.
   * @example
   * const processes = await (await jobs.get('chat-1', id)).processes()
   */
  get(owner: string, id: string): Promise<Handle | Terminal>
  /**
   * One owner's jobs, including finished ones whose result has not been collected.
   *
   * @throws A `TypeError` if `owner` is not a string.
   * @example
   * const running = jobs.list('chat-1').filter(({ status }) => status === 'running')
   */
  list(owner: string): JobEntry[]
  /**
   * Stops and forgets one owner's jobs, or by default everyone's. Resolves with the proof.
   *
   * @throws `SURVIVORS`, `KEEPER_LOST` or `TRANSPORT_LOST` if there can be no proof.
   * @example
   * await jobs.shutdown('chat-1')
   */
  shutdown(owner?: string): Promise<void>
}
