import type { Confine, Confinement, WorkspacePolicyOptions } from './confine.js'
import type { Handle, HandleWith } from './handle.js'
import type { AttachedTree, NamedTree } from './named.js'
import type { Collect, OutputReader } from './output.js'
import type { RunResult, RunSpec } from './run.js'
import type { Shell, ShellOptions } from './shell.js'
import type { ShellSession, ShellSessionOptions } from './shell-session.js'
import type { CommandSpec, Env, OutputMode, SpawnSpec, StdinMode } from './spec.js'
import type { Terminal, TerminalSpec } from './terminal.js'

/** What a runtime's machine can promise. */
export interface Capabilities {
  /** How the members of a tree are known. A process can escape from `'process-group'`, and from no other. */
  containment: 'subreaper' | 'process-group' | 'job-object'
  /** The system on which the runtime's commands run. */
  platform: NodeJS.Platform
  /** Whether trees are ended even if the host is killed. */
  survivesHostKill: boolean
  /** Whether `read`, `write` and `network: 'deny'` of a spec's `confine` can all be enforced there. */
  canConfine: boolean
  /** Which keys of `confine` can be enforced there. `network` is for `'deny'`, `privateNetwork` for an object, and `tmp` for `'private'`. */
  confine: Record<keyof Confine | 'privateNetwork', boolean>
  /** What enforces `confine` there. `'broker'` lacks `overlay` and a private `/tmp`, `'landlock'` has only a few keys, and `'none'` has none. */
  confinement: 'namespaces' | 'broker' | 'landlock' | 'none'
}

/** A way to another machine, made by a function of `spawnkeep/remote`. */
export interface Transport {
  /** How errors and traces refer to it. */
  readonly name: string
  /** Each side's patience with the other's silence. */
  readonly leaseMs: number
}

/** The fields of a spec that can be set once for many commands. */
export type CommandDefaults = Omit<CommandSpec, 'argv' | 'argv0' | 'signal'>

/** What `createRuntime` takes. */
export interface RuntimeOptions {
  /** For every command and job of this runtime. A spec's own field wins. `env`, `confine` and both kinds of limits are merged. */
  defaults?: CommandDefaults | undefined
  /** The way to another machine, from `spawnkeep/remote`. Default: this machine. */
  transport?: Transport | undefined
  /** Past this, the oldest finished spill files are removed. Default: 4 GiB. */
  maxSpillBytes?: number | undefined
}

/** A group of commands on one machine. Disposing of it ends them all. */
export interface Runtime extends AsyncDisposable {
  /**
   * Starts a command, and returns its handle at once. A failed start rejects `started` and `done`.
   *
   * @throws A `TypeError` or `RangeError` for a bad spec.
   * @example
   * await using server = runtime.spawn({ argv: ['npm', 'run', 'dev'], stdio: { stdout: { maxBytes: 65_536 }, stderr: 'stdout' } })
   * await server.waitFor({ port: true })
   */
  spawn<
    In extends StdinMode | undefined = 'ignore',
    Out extends OutputMode | undefined = 'pipe',
    Err extends OutputMode | 'stdout' | undefined = 'pipe',
    Extra extends number = number,
  >(
    spec: SpawnSpec<In, Out, Err, Extra>,
  ): HandleWith<In, Out, Err, Extra>
  /**
   * Runs a command to its end, and resolves with the exact bytes of its output.
   *
   * @throws The errno if the start fails, such as `ENOENT`. `UNSUPPORTED` if a restriction cannot be enforced.
   * `OUTPUT_LIMIT` past `maxBytes`.
   * @example
   * const { stdout } = await runtime.run({ argv: ['git', 'show', 'HEAD:logo.png'], encoding: 'buffer' })
   */
  run(spec: RunSpec & { encoding: 'buffer' }): Promise<RunResult<Buffer>>
  /**
   * Runs a command to its end, and resolves with its capped output whatever the exit. By default nothing is left
   * behind.
   *
   * @throws The errno if the start fails, such as `ENOENT`. `UNSUPPORTED` if a restriction cannot be enforced.
   * `COMMAND_FAILED` with `check`, and `OUTPUT_LIMIT` with `overflow: 'fail'`. A `TypeError` or `RangeError` for a bad
   * spec.
   * @example
   * const { stdout, exitCode } = await runtime.run({ argv: ['git', 'status'], timeoutMs: 10_000 })
   */
  run(spec: RunSpec): Promise<RunResult>
  /**
   * Starts a command on a new pseudo-terminal, and collects its output.
   *
   * @throws The errno if the start fails, such as `ENOENT`. `UNSUPPORTED` if a restriction cannot be enforced. A
   * `TypeError` or `RangeError` for a bad spec.
   * @example
   * const { collected } = await runtime.spawnTerminal({ argv: ['npm', 'test'], collect: { maxBytes: 65_536 } })
   */
  spawnTerminal(
    spec: TerminalSpec & { collect: Collect },
  ): Promise<Terminal & { readonly collected: OutputReader }>
  /**
   * Starts a command on a new pseudo-terminal.
   *
   * @throws The errno if the start fails, such as `ENOENT`. `UNSUPPORTED` if a restriction cannot be enforced. A
   * `TypeError` or `RangeError` for a bad spec.
   * @example
   * await using python = await runtime.spawnTerminal({ argv: ['python3'], screen: true })
   * await python.write('6 * 7\r')
   */
  spawnTerminal(spec: TerminalSpec): Promise<Terminal>
  /**
   * Finds a bare name in `PATH`, or checks an absolute path. `env` may give another `PATH`.
   *
   * @throws `ENOENT` if there is no such program. A `TypeError` for a relative path.
   * @example
   * const git = await runtime.resolveExecutable('git')
   */
  resolveExecutable(command: string, env?: Env, signal?: AbortSignal): Promise<string>
  /**
   * Finds a shell, which turns a script into the `argv` that runs it.
   *
   * @throws `ENOENT` if there is none.
   * @example
   * const bash = await runtime.resolveShell()
   * await runtime.run(bash.command('ls | wc -l'))
   */
  resolveShell(options?: ShellOptions): Promise<Shell>
  /**
   * Finds the tree that any process of this user has started with this `name`, or gives `undefined`.
   *
   * @throws `UNSUPPORTED` if a later release has named it, `KEEPER_LOST` if its record is damaged, and `EACCES` if
   * the folder of the records is not this user's alone.
   * @example
   * const server = await runtime.attach('web')
   * server?.terminate()
   * await server?.waitForExit()
   */
  attach(name: string): Promise<AttachedTree | undefined>
  /**
   * Lists this user's named trees that are alive or have ended within a day, oldest first.
   *
   * @throws `EACCES` if the folder of the records is not this user's alone.
   * @example
   * const running = (await runtime.listNamed()).filter(({ alive }) => alive)
   */
  listNamed(): Promise<NamedTree[]>
  /**
   * Makes a shell that remembers its directory, variables and functions, on this runtime's machine.
   *
   * @throws What `run` throws if the shell cannot start. With `profile`, `ETIMEDOUT` if a start-up file hangs, and
   * `COMMAND_FAILED` if one leaves the shell.
   * @example
   * await using session = await runtime.createShellSession()
   * await session.run('cd src')
   */
  createShellSession(options?: ShellSessionOptions): Promise<ShellSession>
  /**
   * Reports the platform, and the containment in force.
   *
   * @throws `UNSUPPORTED` if the addon cannot run here. `TRANSPORT_LOST` if a far side cannot be reached.
   * @example
   * const { containment, canConfine } = await runtime.capabilities()
   */
  capabilities(): Promise<Capabilities>
  /**
   * Rules under which ordinary tools work in `root`, while the rest of the machine is read-only, and the
   * home folder and the workspace's secrets are hidden. The result is a plain object, which you may change.
   *
   * @example
   * await run({ argv: ['npm', 'test'], cwd: root, confine: await workspacePolicy(root) })
   * @throws `UNSUPPORTED` where the rules cannot be enforced, and `ENOENT` if `root` does not exist.
   */
  workspacePolicy(root: string, options?: WorkspacePolicyOptions): Promise<Confine>
  /**
   * Makes a confinement whose commands share one private network and one `/tmp`. Relative paths start
   * from the runtime's directory.
   *
   * @example
   * await using confine = await createConfinement({ network: {}, tmp: 'private' })
   * await run({ argv: ['touch', '/tmp/shared'], confine })
   * @throws `UNSUPPORTED` where a key cannot be enforced, and `ENOENT` for a missing `readOnly` path.
   */
  createConfinement(confine: Confine): Promise<Confinement>
  /**
   * The trees that are still alive, and have not been released.
   *
   * @throws Nothing.
   * @example
   * for (const { pid, tag } of runtime.list()) console.log(pid, tag)
   */
  list(): Handle[]
  /**
   * Ends those trees, waits for the proof, and removes the runtime's spill files. Later calls fail with `DISPOSED`.
   *
   * @throws `SURVIVORS`, `KEEPER_LOST` or `TRANSPORT_LOST` if there can be no proof.
   * @example
   * await runtime.dispose()
   */
  dispose(): Promise<void>
}
