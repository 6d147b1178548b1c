import type { Confinement } from './confine.js'
import type { Files } from './files.js'
import type { Handle } from './handle.js'
import type { RunResult, RunSpec } from './run.js'
import type { CommandDefaults } from './runtime.js'
import type { Shell } from './shell.js'
import type { CommandSpec } from './spec.js'

/** The other fields are defaults for every call. `cwd` is where the first one runs, and the timeouts are only for `run`. */
export interface ShellSessionOptions extends CommandDefaults {
  /** Default: what `resolveShell()` gives. */
  shell?: Shell | undefined
  /** Reads the user's start-up files once, as a new terminal window would. Default: false. */
  profile?: boolean | undefined
}

/** As for `run`, except that `leftovers` is `'keep'` by default. The timeouts and `signal` end with the call. */
export type ShellCallOptions = Omit<RunSpec, 'argv' | 'cwd' | 'user' | 'confine'>

/** What `run` gives, and the session's directory. */
export interface ShellResult<Output = string> extends RunResult<Output> {
  /** The session's directory after the call. */
  cwd: string
  /** The session's directory before the call, if that had gone. The call then ran in its nearest ancestor. */
  lostCwd?: string
  /** The script ended by itself, but its state could not be saved, as after `exec`. The session is as it was before. */
  stateLost?: true
}

/** What a session's `command` takes. */
export interface ShellCommandOptions {
  /**
   * Starts from the state as it is at the start, and keeps the script's changes if its shell ends by itself
   * before the session's next call or remembered command starts. Default: false.
   */
  remember?: boolean | undefined
}

/** A shell that remembers, in which each call is a tree of its own. */
export interface ShellSession extends AsyncDisposable {
  /** The shell that runs the scripts. */
  readonly shell: Shell
  /** Where the next call runs. */
  readonly cwd: string
  /** The files that its calls see. A relative path starts from `cwd`. */
  readonly files: Files
  /** The confinement that its calls share, if it is confined. */
  readonly confinement: Confinement | undefined
  /**
   * Runs a script once the earlier calls have finished, and resolves with the exact bytes of its output.
   *
   * @throws What `run` throws, `E2BIG` for a script over 8 MiB, and `DISPOSED`.
   * @example
   * const { stdout } = await session.run('cat logo.png', { encoding: 'buffer' })
   */
  run(script: string, options: ShellCallOptions & { encoding: 'buffer' }): Promise<ShellResult<Buffer>>
  /**
   * Runs a script once the earlier calls have finished, and keeps what it changes.
   *
   * @throws What `run` throws, `E2BIG` for a script over 8 MiB, and `DISPOSED`.
   * @example
   * await session.run('cd src && export DEBUG=1')
   * const { stdout, cwd } = await session.run('make', { timeoutMs: 60_000 })
   */
  run(script: string, options?: ShellCallOptions): Promise<ShellResult>
  /**
   * The spec of a job or a terminal that starts from the state as it is now, and changes it only with `remember`.
   * Pass it on whole or spread it, since its `argv` does not hold the script. Only the session's own runtime takes
   * it, and its start fails with `ENOENT` if the session's directory has gone.
   *
   * @example
   * jobs.start(owner, { ...session.command('cd web && npm test', { remember: true }), plain: true })
   * @throws `E2BIG` for a script over 8 MiB, and `DISPOSED`.
   */
  command(script: string, options?: ShellCommandOptions): CommandSpec
  /**
   * The trees of earlier calls that are still alive, and have not been released.
   *
   * @throws Nothing.
   * @example
   * for (const tree of session.list()) tree.terminate()
   */
  list(): Handle[]
  /**
   * Ends those trees and a call that is running, waits for the proof, and forgets the state.
   * What was started from `command` is yours to end.
   *
   * @throws `SURVIVORS` if a process outlasts KILL.
   * @example
   * await session.dispose()
   */
  dispose(): Promise<void>
}
