import type { Confine, Confinement } from './confine.js'
import type { ProcessInfo } from './handle.js'
import type { Limits, TreeLimits } from './limits.js'
import type { Collect } from './output.js'

/** Laid over the base environment. `undefined` removes a name. */
export type Env = Readonly<Record<string, string | undefined>>

/** What every way of starting a command takes. An unknown key is an error. */
export interface CommandSpec {
  /** The program and its arguments. Never given to a shell. */
  argv: readonly string[]
  /** What the program is told that its name is, as in Node. Default: `argv[0]`. */
  argv0?: string | undefined
  /** The working directory, on the runtime's machine. Default: the runtime's own. */
  cwd?: string | URL | undefined
  /** Variables to set on top of the base. `undefined` removes one. */
  env?: Env | undefined
  /** The base environment. `'scrubbed'`, the default, drops what looks like a credential. `'minimal'` keeps only what programs need. */
  inheritEnv?: 'scrubbed' | 'all' | 'none' | 'minimal' | undefined
  /** More names to drop from the base, such as `'AWS_*'`. `*` is any text, and case is ignored. */
  dropEnv?: readonly string[] | undefined
  /** Names or patterns that are inherited whatever the base. `dropEnv` wins over them. */
  keepEnv?: readonly string[] | undefined
  /** From TERM to KILL. Default: `SPAWNKEEP_GRACE_MS`, or else 2000. */
  graceMs?: number | undefined
  /** Terminates the tree this long after the call, even if the command is still starting. Default: no limit. */
  timeoutMs?: number | undefined
  /** Terminates the tree after this long without output. Default: no limit. */
  idleTimeoutMs?: number | undefined
  /** Starts `terminate()`. For a terminal, it cancels the allocation only. */
  signal?: AbortSignal | undefined
  /** A label for handles, job lists and traces. */
  tag?: string | undefined
  /** A name or id to run as, with its groups, `HOME`, `USER` and `LOGNAME`. Default: the host's. */
  user?: string | number | undefined
  /** The scheduling priority, from -20 to 19. Default: the host's. */
  nice?: number | undefined
  /** The bias of the out-of-memory killer, from -1000 to 1000. Default: the host's. */
  oomScoreAdj?: number | undefined
  /** Limits for each process. Default: the host's. */
  limits?: Limits | undefined
  /** Limits for the whole tree. Default: none. */
  treeLimits?: TreeLimits | undefined
  /** What the tree may touch. If it cannot be enforced, the start fails with `UNSUPPORTED`. Default: anything. */
  confine?: Confine | Confinement | undefined
  /** An existing cgroup v2 directory to start in. Default: the host's. */
  cgroup?: string | undefined
  /** On Windows, joins `argv` into the command line without quoting it, as in Node. Default: `false`. */
  windowsVerbatimArguments?: boolean | undefined
}

/** Where stdin comes from: nothing, `handle.stdin`, the host's own, or this data and then its end. */
export type StdinMode = 'ignore' | 'pipe' | 'inherit' | { data: string | Uint8Array }
/** Where an output goes: a stream on the handle, the host's own, nowhere, a collector or a file. */
export type OutputMode = 'pipe' | 'inherit' | 'ignore' | Collect | OutputFile

/** A file that the command writes to directly, so that it goes on doing so after a release. */
export interface OutputFile {
  /** A path on the runtime's machine. A relative one starts from the runtime's own directory, not from `cwd`. */
  file: string | URL
  /** Keeps what the file already holds. Default: false. */
  append?: boolean | undefined
}

/** `'keep'` lets leftovers run until the runtime ends, and `'release'` lets them outlive it. */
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
  /**
   * Lets other processes find the tree with `attach`. It is any text of up to 200 characters, and does not
   * release the tree. While this user has a living tree of that name, the start fails with `NAME_TAKEN`. Default: none.
   */
  name?: string | undefined
  /** What the command's descriptors are connected to. */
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
  /**
   * After the root exits, goes on reading until the output has been silent this long. `drainMs` is then the
   * longest that this may take, and defaults to 10,000. Default: output does not prolong the drain.
   */
  drainIdleMs?: number | undefined
  /** What becomes of processes that outlive the root and the drain. Default: `'keep'`. */
  leftovers?: Leftovers | undefined
}
