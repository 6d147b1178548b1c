import type { PassThrough, Writable } from 'node:stream'

/** Laid over the base environment. `undefined` removes a name. */
export type Env = Readonly<Record<string, string | undefined>>

/** What every way of starting a command takes. An unknown key is an error. */
export interface CommandSpec {
  /** The program and its arguments. Never given to a shell. */
  argv: readonly string[]
  cwd?: string | URL | undefined
  env?: Env | undefined
  /** The base environment. `'scrubbed'`, the default, drops credential-like names. */
  inheritEnv?: 'scrubbed' | 'all' | 'none' | undefined
  /** More names to drop from the base, such as `'AWS_*'`. `*` is any text, and case is ignored. */
  dropEnv?: readonly string[] | undefined
  /** From TERM to KILL. Default: `SPAWNKEEP_GRACE_MS`, or else 2000. */
  graceMs?: number | undefined
  /** Terminates the tree this long after the call, even if the command is still starting. */
  timeoutMs?: number | undefined
  /** Terminates the tree after this long without output. */
  idleTimeoutMs?: number | undefined
  /** Starts `terminate()`. For a terminal, it cancels the allocation only. */
  signal?: AbortSignal | undefined
  /** A label for handles, job lists and traces. */
  tag?: string | undefined
  /** A name or id to run as, with its groups, `HOME`, `USER` and `LOGNAME`. */
  user?: string | number | undefined
  /** The scheduling priority, from -20 to 19. */
  nice?: number | undefined
  /** The bias of the out-of-memory killer, from -1000 to 1000. */
  oomScoreAdj?: number | undefined
  limits?: Limits | undefined
  /** An existing cgroup v2 directory to start in. */
  cgroup?: string | undefined
  /** On Windows, joins `argv` into the command line without quoting it, as in Node. Ignored elsewhere. */
  windowsVerbatimArguments?: boolean | undefined
}

/** Limits for each process of the tree. */
export interface Limits {
  cpuSeconds?: number | undefined
  openFiles?: number | undefined
  fileBytes?: number | undefined
  dataBytes?: number | undefined
}

export interface SpawnSpec extends CommandSpec {
  stdio?:
    | {
        /** Default: `'ignore'`. With `'inherit'`, the command keeps the host's terminal. */
        stdin?: 'ignore' | 'pipe' | 'inherit' | { data: string | Uint8Array } | undefined
        /** Default: `'pipe'`. */
        stdout?: 'pipe' | 'inherit' | 'ignore' | Collect | undefined
        /** Default: `'pipe'`. `'stdout'` shares that pipe, which keeps the order of writes. */
        stderr?: 'pipe' | 'inherit' | 'ignore' | 'stdout' | Collect | undefined
      }
    | undefined
  /** How long after the root exits `done` waits for others' output. Default: `graceMs`. */
  drainMs?: number | undefined
  /** What becomes of processes that outlive the root and the drain. Default: `'keep'`. */
  leftovers?: 'keep' | 'terminate' | 'release' | undefined
}

/** Keeps the two ends of a stream in memory. */
export interface Collect {
  /** The size of the tail. */
  maxBytes: number
  /** The size of the head, kept as well. Default: 0. */
  headBytes?: number | undefined
  /** Once memory overflows, keeps the whole stream in a file. A file in `dir` is yours to remove. */
  spill?: { maxBytes: number; dir?: string | undefined } | undefined
}

export interface Outcome {
  exitCode: number | null
  signal: NodeJS.Signals | null
}

/** What the root, and the children that it waited for, used. */
export interface Usage {
  userMs: number
  systemMs: number
  maxRssBytes: number
}

export interface ProcessInfo {
  pid: number
  ppid: number
  argv: string[]
}

/** An error from a command that could not start or be ended. `docs/api.md` lists the codes. */
export interface CommandError extends Error {
  code: string
  /** The file or directory at fault. */
  path?: string
  /** With `SURVIVORS`, the processes that outlasted KILL. */
  survivors?: ProcessInfo[]
}

/** A command and its tree. Disposing of it terminates the tree and waits for the proof. */
export interface Handle extends AsyncDisposable {
  /** -1 after a failed start, and for a remote command until `started`. */
  readonly pid: number
  readonly started: Promise<number>
  readonly tag: string | undefined
  readonly stdin: Writable | undefined
  readonly stdout: PassThrough | undefined
  readonly stderr: PassThrough | undefined
  readonly collected: { readonly stdout?: OutputReader; readonly stderr?: OutputReader }
  /** The root has exited, and its output has ended or had `drainMs`. Rejects with `SURVIVORS` if the root outlasts KILL. */
  readonly done: Promise<Outcome>
  readonly timedOut: boolean
  /** Set once the root has exited. */
  readonly usage: Usage | undefined
  /** TERM to the tree, `graceMs`, then KILL until nothing is left. */
  terminate(): void
  /** True once the whole tree is proven gone; false if `signal` aborts first. */
  waitForExit(signal?: AbortSignal): Promise<boolean>
  /** Sends one signal to the root, or to the whole tree. */
  kill(signal: NodeJS.Signals, options?: { tree?: boolean | undefined }): void
  /** The tree's living members, parents first. */
  processes(): Promise<ProcessInfo[]>
  /** Lets the tree outlive its runtime and the host. A later `terminate()` takes that back. */
  release(): Promise<void>
  ref(): void
  unref(): void
}

export interface OutputRead {
  text: string
  nextOffset: number
  /** The offset is no longer in memory, and `text` is the tail. */
  lossy: boolean
  spillPath?: string
}

export interface OutputSummary {
  totalBytes: number
  omittedBytes: number
  spillPath?: string
}

/** Reads a collected stream, without consuming it. Offsets are bytes of the whole stream. */
export interface OutputReader {
  readFrom(byte: number): OutputRead
  /** Yields each new piece until the stream ends. */
  follow(byte?: number): AsyncIterable<OutputRead>
  /** The head, a marker if bytes were omitted, and the tail. */
  snapshot(): OutputSummary & { text: string }
}

export interface RunSpec extends CommandSpec {
  input?: string | Uint8Array | undefined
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
  /** Default: `'terminate'`. */
  leftovers?: SpawnSpec['leftovers']
  /** Sees all the output as it comes, whatever the caps. */
  onOutput?: ((text: string, stream: 'stdout' | 'stderr') => void) | undefined
}

export interface RunResult extends Outcome {
  stdout: string
  stderr: string
  truncated: boolean
  output: Record<'stdout' | 'stderr', OutputSummary>
  timedOut: boolean
  cancelled: boolean
  durationMs: number
  /** What was alive after the drain, whatever became of it. */
  leftovers: ProcessInfo[]
  usage: Usage | undefined
}

export interface TerminalSpec extends CommandSpec {
  /** Default: 24. */
  rows?: number | undefined
  /** Default: 80. */
  cols?: number | undefined
  /** Collects the output in place of streaming it. */
  collect?: Collect | undefined
  /** How long after the root exits its jobs' output still reaches `output`. Default: 250. */
  drainMs?: number | undefined
  /** Default: `'keep'`. */
  leftovers?: SpawnSpec['leftovers']
}

/** A command on a pseudo-terminal. Disposing of it terminates the tree and waits for the proof. */
export interface Terminal
  extends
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
  /** After the exit, does nothing. */
  resize(size: { rows: number; cols: number }): Promise<void>
  /** The foreground group, and whether it is blocked waiting for this terminal's input. */
  inspectForeground(): Promise<{ processGroupId: number; inputWaiting: boolean } | undefined>
  /** Resolves with the group that was signalled. */
  signalForeground(signal: NodeJS.Signals): Promise<number>
  /** Resolves with the proof. */
  terminate(): Promise<void>
}

export interface Capabilities {
  containment: 'subreaper' | 'process-group' | 'job-object' | 'job-object'
  survivesHostKill: boolean
}

/** A way to another machine, made by a function of `spawnkeep/remote`. */
export interface Transport {
  /** How errors and traces refer to it. */
  readonly name: string
  /** Each side's patience with the other's silence. */
  readonly leaseMs: number
}

export interface RuntimeOptions {
  transport?: Transport | undefined
  /** Past this, the oldest finished spill files are removed. Default: 4 GiB. */
  maxSpillBytes?: number | undefined
}

export interface Runtime extends AsyncDisposable {
  spawn(spec: SpawnSpec): Handle
  run(spec: RunSpec): Promise<RunResult>
  spawnTerminal(spec: TerminalSpec): Promise<Terminal>
  resolveExecutable(command: string, env?: Env, signal?: AbortSignal): Promise<string>
  capabilities(): Promise<Capabilities>
  /** The trees that are still alive, and have not been released. */
  list(): Handle[]
  /** Ends them, waits for the proof, and removes the runtime's spill files. */
  dispose(): Promise<void>
}
