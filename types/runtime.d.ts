import type { Confine, Confinement, WorkspacePolicyOptions } from './confine.js'
import type { Handle, HandleWith } from './handle.js'
import type { Collect, OutputReader } from './output.js'
import type { RunResult, RunSpec } from './run.js'
import type { Shell, ShellOptions } from './shell.js'
import type { ShellSession, ShellSessionOptions } from './shell-session.js'
import type { CommandSpec, Env, OutputMode, SpawnSpec, StdinMode } from './spec.js'
import type { Terminal, TerminalSpec } from './terminal.js'

export interface Capabilities {
  containment: 'subreaper' | 'process-group' | 'job-object'
  /** The system on which the runtime's commands run. */
  platform: NodeJS.Platform
  survivesHostKill: boolean
  /** Whether `read`, `write` and `network: 'deny'` of a spec's `confine` can all be enforced there. */
  canConfine: boolean
  /** Which keys of `confine` can be enforced there. `network` is for `'deny'`, and `privateNetwork` for an object. */
  confine: Record<keyof Confine | 'privateNetwork', boolean>
}

/** A way to another machine, made by a function of `spawnkeep/remote`. */
export interface Transport {
  /** How errors and traces refer to it. */
  readonly name: string
  /** Each side's patience with the other's silence. */
  readonly leaseMs: number
}

export type CommandDefaults = Omit<CommandSpec, 'argv' | 'argv0' | 'signal'>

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
  /** Makes a shell that remembers, on this runtime's machine. The package's `createShellSession` has an example. */
  createShellSession(options?: ShellSessionOptions): Promise<ShellSession>
  capabilities(): Promise<Capabilities>
  /**
   * Rules under which ordinary tools work in `root`, while the rest of the machine is read-only and
   * well-known credentials are hidden. The result is a plain object, which you may change.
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
  /** The trees that are still alive, and have not been released. */
  list(): Handle[]
  /** Ends them, waits for the proof, and removes the runtime's spill files. */
  dispose(): Promise<void>
}
