import type { Duplex, PassThrough, Writable } from 'node:stream'

/** Laid over the base environment. `undefined` removes a name. */
export type Env = Readonly<Record<string, string | undefined>>

/** What every way of starting a command takes. An unknown key is an error. */
export interface CommandSpec {
  /** The program and its arguments. Never given to a shell. */
  argv: readonly string[]
  cwd?: string | URL | undefined
  env?: Env | undefined
  /** The base environment. `'scrubbed'`, the default, drops credential-like names. `'minimal'` keeps only what programs need. */
  inheritEnv?: 'scrubbed' | 'all' | 'none' | 'minimal' | undefined
  /** More names to drop from the base, such as `'AWS_*'`. `*` is any text, and case is ignored. */
  dropEnv?: readonly string[] | undefined
  /** Names or patterns that are inherited whatever the base. `dropEnv` wins over them. */
  keepEnv?: readonly string[] | undefined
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
  treeLimits?: TreeLimits | undefined
  confine?: Confine | undefined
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

/** Limits for the whole tree. One that passes a limit is killed at once, and `endedBy` names the limit. */
export interface TreeLimits {
  /** The memory of all members together. A page that they share counts once. */
  memoryBytes?: number | undefined
  /** The processor time of all members, living and dead. */
  cpuMs?: number | undefined
  /** The number of living members, the root included. */
  processes?: number | undefined
}

/**
 * What the tree may touch. A key that is left out restricts nothing, and a relative path starts from
 * `cwd`. Where this cannot be enforced, the start fails with `UNSUPPORTED`.
 */
export interface Confine {
  /** The only places that it may read and execute from, besides those in `write`. */
  read?: readonly string[] | undefined
  /** The only places that it may change, besides `/dev/null`, its terminal and its own stdio. */
  write?: readonly string[] | undefined
  /** `'deny'` refuses every network socket, even on loopback. Unix sockets still work. */
  network?: 'allow' | 'deny' | undefined
}

export type StdinMode = 'ignore' | 'pipe' | 'inherit' | { data: string | Uint8Array }
export type OutputMode = 'pipe' | 'inherit' | 'ignore' | Collect | OutputFile

/** A file that the command writes to directly, so that it goes on doing so after a release. */
export interface OutputFile {
  /** A path on the runtime's machine. A relative one starts from the runtime's own directory, not from `cwd`. */
  file: string | URL
  /** Keeps what the file already holds. Default: false. */
  append?: boolean | undefined
}

export type Policy = 'keep' | 'terminate' | 'release'

/** What becomes of leftovers. A function is called only if there are any, and a throw means `'terminate'`. */
export type Leftovers = Policy | ((processes: ProcessInfo[]) => Policy)

/** The type parameters let `spawn` work out which streams the handle has. You need not write them. */
export interface SpawnSpec<
  In extends StdinMode | undefined = StdinMode,
  Out extends OutputMode | undefined = OutputMode,
  Err extends OutputMode | 'stdout' | undefined = OutputMode | 'stdout',
  Extra extends number = number,
> extends CommandSpec {
  stdio?:
    | {
        /** Default: `'ignore'`. With `'inherit'`, the command keeps the host's terminal. */
        stdin?: In | undefined
        /** Default: `'pipe'`. */
        stdout?: Out | undefined
        /** Default: `'pipe'`. `'stdout'` shares that pipe, which keeps the order of writes. */
        stderr?: Err | undefined
        /** Duplex streams at further descriptors, from 3 to 249. */
        extra?: Record<Extra, 'pipe'> | undefined
      }
    | undefined
  /** How long after the root exits `done` waits for others' output. Default: `graceMs`. */
  drainMs?: number | undefined
  /** What becomes of processes that outlive the root and the drain. Default: `'keep'`. */
  leftovers?: Leftovers | undefined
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

/** What a whole tree has used, including members that were orphaned or killed. */
export interface TreeUsage {
  cpuMs: number
  /** With `treeLimits.memoryBytes`, the highest total that was seen. Otherwise, the peak of the largest process. */
  peakMemoryBytes: number
}

export interface ProcessInfo {
  pid: number
  ppid: number
  argv: string[]
}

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

export type EndedBy =
  | 'exit'
  | 'terminate'
  | 'abort'
  | 'timeout'
  | 'idle'
  | 'output'
  | 'memory'
  | 'cpu'
  | 'processes'

/** A TCP port on which a member of a tree listens. */
export interface Port {
  port: number
  /** Such as `'127.0.0.1'`, `'0.0.0.0'` or `'::'`. */
  address: string
  pid: number
}

/** What `waitFor` waits for. */
export interface Readiness {
  /** Looked for in the collected streams, from their start and with colours removed. */
  output?: string | RegExp | undefined
  /** A port on which this tree must listen, or `true` for any. */
  port?: number | true | undefined
  /** Default: no limit. */
  timeoutMs?: number | undefined
  /** Rejects the wait with the signal's reason. */
  signal?: AbortSignal | undefined
}

export interface Ready {
  /** What `output` matched, followed by its groups. */
  match?: string[]
  port?: number
}

/** What a handle and a terminal both know about their tree. */
export interface Tree {
  /** The first thing that began to end the tree. Otherwise it is `'exit'`, once the root has exited. */
  readonly endedBy: EndedBy | undefined
  /** What the tree has used so far. After the proof, it is final. */
  treeUsage(): Promise<TreeUsage>
  /** The TCP ports on which the tree listens, in ascending order. */
  ports(): Promise<Port[]>
  /** Resolves when all of `ready` holds. Rejects with `NOT_READY` if the tree ends or the time runs out first. */
  waitFor(ready: Readiness): Promise<Ready>
}

/** A command and its tree. Disposing of it terminates the tree and waits for the proof. */
export interface Handle extends Tree, AsyncDisposable {
  /** -1 after a failed start, and for a remote command until `started`. */
  readonly pid: number
  readonly started: Promise<number>
  readonly tag: string | undefined
  readonly stdin: Writable | undefined
  readonly stdout: PassThrough | undefined
  readonly stderr: PassThrough | undefined
  readonly collected: { readonly stdout?: OutputReader; readonly stderr?: OutputReader }
  /** The streams of `stdio.extra`, by descriptor. */
  readonly extra: Readonly<Record<number, Duplex | undefined>>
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

/** A handle on which the streams that its spec asks for are known to be there. */
export type HandleWith<In, Out, Err, Extra extends number> = Handle &
  ([In] extends ['pipe'] ? { readonly stdin: Writable } : unknown) &
  OutputOf<'stdout', Out> &
  OutputOf<'stderr', Err> &
  (number extends Extra ? unknown : { readonly extra: Readonly<Record<Extra, Duplex>> })

type OutputOf<Name extends string, Mode> = [Mode] extends ['pipe' | undefined]
  ? Readonly<Record<Name, PassThrough>>
  : [Mode] extends [Collect]
    ? { readonly collected: Readonly<Record<Name, OutputReader>> }
    : unknown

export interface OutputRead {
  text: string
  nextOffset: number
  /** The offset is no longer in memory, and `text` is the tail. */
  lossy: boolean
  spillPath?: string
}

export interface OutputSummary {
  /** How many bytes the command wrote. */
  totalBytes: number
  /** How many bytes the cap left out. With `plain` or `encoding`, these are bytes of the text in UTF-8. */
  omittedBytes: number
  /** With `plain`, how many lines the text had before the cap. */
  totalLines?: number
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

/** Text that is fit for a model: no escape sequences, redraws resolved, and lines clipped to 2000 characters. */
export type Plain = boolean | { maxLineChars?: number | undefined }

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
}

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

export interface Capabilities {
  containment: 'subreaper' | 'process-group' | 'job-object'
  /** The system on which the runtime's commands run. */
  platform: NodeJS.Platform
  survivesHostKill: boolean
  /** Whether a spec's `confine` can be enforced there. */
  canConfine: boolean
}

/** A way to another machine, made by a function of `spawnkeep/remote`. */
export interface Transport {
  /** How errors and traces refer to it. */
  readonly name: string
  /** Each side's patience with the other's silence. */
  readonly leaseMs: number
}

export interface ShellOptions {
  /** `'posix'`, the default, gives bash or the nearest thing to it. `'user'` gives the user's own shell, if it is of a known kind. */
  prefer?: 'posix' | 'user' | undefined
}

export interface Shell {
  readonly path: string
  readonly kind: 'bash' | 'zsh' | 'sh' | 'powershell' | 'cmd'
  /** The part of a spec that runs `script`. With `login`, the shell reads the user's profile first. */
  command(
    script: string,
    options?: { login?: boolean | undefined },
  ): Pick<CommandSpec, 'argv' | 'windowsVerbatimArguments'>
}

export type CommandDefaults = Omit<CommandSpec, 'argv' | 'signal'>

export interface RuntimeOptions {
  /** For every command and job of this runtime. A spec's own field wins, and the two `env` objects are merged. */
  defaults?: CommandDefaults | undefined
  transport?: Transport | undefined
  /** Past this, the oldest finished spill files are removed. Default: 4 GiB. */
  maxSpillBytes?: number | undefined
}

export interface Runtime extends AsyncDisposable {
  spawn<
    In extends StdinMode | undefined = 'ignore',
    Out extends OutputMode | undefined = 'pipe',
    Err extends OutputMode | 'stdout' | undefined = 'pipe',
    Extra extends number = number,
  >(
    spec: SpawnSpec<In, Out, Err, Extra>,
  ): HandleWith<In, Out, Err, Extra>
  run(spec: RunSpec & { encoding: 'buffer' }): Promise<RunResult<Buffer>>
  run(spec: RunSpec): Promise<RunResult>
  spawnTerminal(
    spec: TerminalSpec & { collect: Collect },
  ): Promise<Terminal & { readonly collected: OutputReader }>
  spawnTerminal(spec: TerminalSpec): Promise<Terminal>
  resolveExecutable(command: string, env?: Env, signal?: AbortSignal): Promise<string>
  resolveShell(options?: ShellOptions): Promise<Shell>
  capabilities(): Promise<Capabilities>
  /** The trees that are still alive, and have not been released. */
  list(): Handle[]
  /** Ends them, waits for the proof, and removes the runtime's spill files. */
  dispose(): Promise<void>
}
