import type { EndedBy, Handle, Outcome, Port } from './handle.js'
import type { Collect, Plain } from './output.js'
import type { Runtime } from './runtime.js'
import type { CommandSpec, Leftovers } from './spec.js'
import type { ScreenSpec, Terminal, TerminalSpec } from './terminal.js'

/** Makes a table of background jobs. */
export declare function createJobs(options?: JobsOptions): Jobs

export interface JobsOptions {
  /** Where the jobs run. Default: this machine. */
  runtime?: Runtime | undefined
  /** The most running jobs for each owner. Default: 16. */
  maxJobs?: number | undefined
  /** The most output in one poll, both streams together. Default: 6000. */
  maxPollBytes?: number | undefined
}

export interface JobSpec extends CommandSpec {
  /** Opens a pipe for `write`. */
  stdin?: boolean | undefined
  /** Runs on a pseudo-terminal with a screen, which `write` types into. All output is then in `stdout`. */
  terminal?: boolean | JobTerminal | undefined
  /** Puts all output in `stdout`, in the order in which it was written. */
  mergeStderr?: boolean | undefined
  /** Renders each poll's output before the cap is applied, and cuts between lines. */
  plain?: Plain | undefined
  /** How long after the root exits the job goes on reading its output before it acts on `leftovers`. Default: 250. */
  drainMs?: number | undefined
  /** Goes on reading until the output has been silent this long. `drainMs` then defaults to 10,000. */
  drainIdleMs?: number | undefined
  /** What becomes of processes that outlive the root. Default: `'keep'`, under which the job runs on. */
  leftovers?: Leftovers | undefined
  spill?: Collect['spill']
}

/** A job's terminal. */
export interface JobTerminal extends Pick<TerminalSpec, 'rows' | 'cols'> {
  /** Its emulated screen, as in `spawnTerminal`. Default: `true`. */
  screen?: boolean | ScreenSpec | undefined
  /** Short for `screen: { scrollback }`. Default: 0. */
  scrollback?: number | undefined
}

export interface JobWait {
  /** How long to wait for the job's end, or for `until`. Default: 0. */
  waitMs?: number | undefined
  /** Ends the wait once the new output has this in it. */
  until?: string | RegExp | undefined
  /** Also ends the wait once the root has exited, the terminal awaits input, or the tree listens on a port. */
  wakeOn?: readonly ('exit' | 'prompt' | 'port')[] | undefined
  /** The most output in this poll. Default: `maxPollBytes`. */
  maxBytes?: number | undefined
  /** Ends the wait. The poll resolves as usual, and the job runs on. */
  signal?: AbortSignal | undefined
}

export interface JobPoll extends Outcome {
  status: 'running' | 'exited' | 'failed' | 'stopped'
  /** New since the last poll. Over the cap: the head, a marker and the tail. */
  stdout: string
  stderr: string
  truncated: boolean
  matched: boolean
  /** What `until` matched, followed by its groups. */
  match?: string[]
  endedBy: EndedBy | undefined
  /** Whether the program on the job's terminal is waiting for input. */
  inputWaiting: boolean
  /** Set if `wakeOn` has `'port'`. */
  ports?: Port[]
  timedOut: boolean
  spillPaths: { stdout?: string; stderr?: string }
  /** Why it failed, in at most 512 bytes. */
  error?: string
}

export interface JobEntry {
  id: string
  argv: string[]
  tag?: string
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
  /** Returns the job's id. Throws `JOB_LIMIT` if the owner has too many. */
  start(owner: string, spec: JobSpec): string
  poll(owner: string, id: string, wait?: JobWait): Promise<JobPoll>
  /** With `end`, closes a piped stdin after `data`. */
  write(
    owner: string,
    id: string,
    data: string | Uint8Array,
    options?: { end?: boolean | undefined },
  ): Promise<void>
  /** Resolves with the proof, and the final result. */
  stop(owner: string, id: string): Promise<JobPoll>
  /** The job's handle or terminal, for a UI. Reading its collectors takes nothing from `poll`. */
  get(owner: string, id: string): Promise<Handle | Terminal>
  list(owner: string): JobEntry[]
  /** Stops and forgets one owner's jobs, or everyone's. Resolves with the proof. */
  shutdown(owner?: string): Promise<void>
}
