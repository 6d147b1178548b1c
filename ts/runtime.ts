// A runtime: the commands that end together, and the session that they run in.

import type * as api from '../index.js'
import { allFinished, noop, outsideCaller, unlessAborted } from './async.ts'
import { CommandHandle, type Starter } from './command/handle.ts'
import { codedError, fromFailure } from './errors.ts'
import type { Answer, Query } from './native/types.ts'
import { confinementPart, namedPart, shellSessionPart } from './parts.ts'
import { run } from './run.ts'
import { Session } from './session.ts'
import { resolveShell } from './shell.ts'
import * as check from './spec/check.ts'
import { path as checkPath, type CheckedSpec } from './spec/command.ts'
import { checkDefaults, withDefaults } from './spec/defaults.ts'
import { overrides } from './spec/environment.ts'
import { checkSpawn } from './spec/stdio.ts'
import { spawnTerminal } from './terminal.ts'
import { BUILD, sharedByThisBuild } from './thread.ts'
import { isRelativePath, pathKey, runsOnWindows } from './windows.ts'

/** What the functions of `spawnkeep/remote` return. */
export interface Transport extends api.Transport {
  /** The build that made it. Another build's session may speak another protocol. */
  readonly build: string
  connect(maxSpillBytes: number): Session
}

/**
 * Closes the session of a runtime that was dropped without `dispose()`, which frees its nursery or
 * its link. A living command refers to its runtime, so only an idle one can be collected. Spill files
 * must last until the host ends, since the caller may still have their paths.
 */
const droppedRuntimes = new FinalizationRegistry<Session>((session) => {
  if (session.usable && !session.hasSpilled) void session.close()
})

export class Runtime implements api.Runtime {
  readonly isRemote: boolean
  readonly #connect: () => Session
  readonly #defaults: api.CommandDefaults | undefined
  readonly #handles = new Set<CommandHandle>()
  #session: Session | undefined
  #disposal: Promise<void> | undefined

  constructor(options: api.RuntimeOptions = {}, openLocal = Session.local) {
    const given = check.fields(options, 'options', ['transport', 'maxSpillBytes', 'defaults'])
    this.#defaults = check.optional(checkDefaults, given.defaults, 'defaults')
    const maxSpillBytes =
      check.optional(check.integer(0), given.maxSpillBytes, 'maxSpillBytes') ?? 4 * 2 ** 30
    const transport = given.transport as Transport | undefined
    if (transport !== undefined && typeof transport?.connect !== 'function') {
      throw check.invalid('transport must come from a function of spawnkeep/remote')
    }
    if (transport !== undefined && transport.build !== BUILD) {
      throw check.invalid('transport comes from another version of spawnkeep than createRuntime does')
    }
    this.isRemote = transport !== undefined
    this.#connect = () => (transport ? transport.connect(maxSpillBytes) : openLocal(maxSpillBytes))
  }

  get isOpen(): boolean {
    return this.#session?.usable === true
  }

  /** The session, which is opened on first use, and again after a link is lost. */
  session(): Session {
    if (this.#disposal) throw codedError('DISPOSED', 'the runtime has been disposed')
    if (this.#session?.usable) return this.#session
    this.#session = outsideCaller(this.#connect)
    droppedRuntimes.unregister(this)
    if (this !== defaultRuntime) droppedRuntimes.register(this, this.#session, this)
    return this.#session
  }

  withDefaults<Spec extends api.CommandDefaults>(spec: Spec): Spec {
    return withDefaults(spec, this.#defaults)
  }

  // These are arrow functions, so that callers can take them off the runtime. The casts are for result
  // types that follow from the spec.

  readonly start = (checked: CheckedSpec): CommandHandle => {
    const starter = checked.starter as Starter | undefined
    if (starter) return starter({ ...checked, starter: undefined }, this.start)
    const handle = new CommandHandle(this.session(), checked)
    this.#handles.add(handle)
    // This callback also keeps the runtime from being collected while the command lives.
    handle.onClosed = () => void this.#handles.delete(handle)
    return handle
  }

  readonly spawn = ((spec: api.SpawnSpec, surplus?: unknown): api.Handle => {
    check.nothingAfterSpec(surplus)
    return this.start(checkSpawn(this.withDefaults(spec)))
  }) as api.Runtime['spawn']

  readonly run = (async (spec: api.RunSpec, surplus?: unknown) => {
    check.nothingAfterSpec(surplus)
    return await run(this.start, this.withDefaults(spec))
  }) as api.Runtime['run']

  readonly spawnTerminal = (async (spec: api.TerminalSpec, surplus?: unknown) => {
    check.nothingAfterSpec(surplus)
    return await spawnTerminal(this.start, this.withDefaults(spec))
  }) as api.Runtime['spawnTerminal']

  readonly resolveShell = async (options?: api.ShellOptions): Promise<api.Shell> => {
    const session = this.session()
    const place = { isRemote: session.link !== undefined, isWindows: runsOnWindows(session) }
    return resolveShell({ ...place, run: this.run, resolveExecutable: this.resolveExecutable }, options)
  }

  readonly createShellSession = async (options?: api.ShellSessionOptions): Promise<api.ShellSession> => {
    return await shellSessionPart().createShellSession(this, options)
  }

  readonly attach = async (name: string): Promise<api.AttachedTree | undefined> =>
    await namedPart().attach(this, name)

  readonly listNamed = async (): Promise<api.NamedTree[]> => await namedPart().listNamed(this)

  /** The tree of this name or, without one, all that have a name. */
  async namedTrees(name: string | undefined): Promise<(Answer & { type: 'namedTrees' })['trees']> {
    return (await this.#query({ type: 'namedTrees', name }, 'namedTrees')).trees
  }

  /** A directory on the runtime's machine that only this user can enter. It goes with the runtime or the host. */
  async privateDirectory(): Promise<string> {
    return (await this.#query({ type: 'privateDirectory' }, 'resolved')).path
  }

  readonly resolveExecutable = async (
    command: string,
    given: api.Env = {},
    signal?: AbortSignal,
  ): Promise<string> => {
    if (isRelativePath(this.session(), check.word(command, 'command'))) {
      throw check.invalid(`command '${command}' is a relative path; give an absolute path or a bare name`)
    }
    overrides(given, 'env')
    const env = { ...this.#defaults?.env, ...given }
    check.optional(check.abortSignal, signal, 'signal')?.throwIfAborted()
    const key = pathKey(this.session(), env)
    const inherit = key === undefined
    const isRemote = this.session().link !== undefined
    const path = inherit && !isRemote ? process.env.PATH : env[key ?? 'PATH']
    const query = { type: 'resolve', command, path, inherit: inherit && isRemote } as const
    return (await unlessAborted(this.#query(query, 'resolved'), signal)).path
  }

  readonly capabilities = async (): Promise<api.Capabilities> => {
    const { capabilities, confine, platform } = await this.#query({ type: 'capabilities' }, 'capabilities')
    return {
      ...capabilities,
      canConfine: confine.read && confine.write && confine.network,
      confine,
      platform,
    }
  }

  readonly workspacePolicy = async (
    root: string,
    options?: api.WorkspacePolicyOptions,
  ): Promise<api.Confine> => await confinementPart().workspacePolicy(this, root, options)

  readonly createConfinement = async (confine: api.Confine): Promise<api.Confinement> =>
    await this.shareConfinement(confine, check.optional(checkPath, this.#defaults?.cwd, 'cwd'))

  /** Like `createConfinement`, for commands that work in `cwd`. */
  shareConfinement(confine: api.Confine, cwd: string | undefined): Promise<api.Confinement> {
    return confinementPart().createConfinement(this.session(), confine, cwd)
  }

  /** For the package's own commands, which the defaults' limits and confinement are not meant for. */
  runWithoutDefaults(spec: api.RunSpec): Promise<api.RunResult<string | Buffer>> {
    return run(this.start, spec)
  }

  readonly list = (): CommandHandle[] =>
    [...this.#handles].filter(({ proof, released }) => !proof.given && !released)

  readonly dispose = (): Promise<void> => (this.#disposal ??= this.#dispose())

  async [Symbol.asyncDispose](): Promise<void> {
    await this.dispose()
  }

  async #dispose(): Promise<void> {
    const end = async (handle: CommandHandle): Promise<void> => {
      await handle[Symbol.asyncDispose]()
      await handle.session.await(handle.done).catch(noop)
      await handle.finishRendering()
    }
    // A released tree that is terminated meanwhile belongs to the runtime again, so look once more.
    const endings = new Map<CommandHandle, Promise<void>>()
    for (;;) {
      const owned = [...this.#handles].filter((handle) => !handle.released && !endings.has(handle))
      if (owned.length === 0) break
      for (const handle of owned) endings.set(handle, end(handle))
      await Promise.allSettled(endings.values())
    }
    // Closing a link that is still connecting would cancel the released commands that wait for it.
    const released = [...this.#handles].filter((handle) => handle.released && handle.session.link)
    await Promise.allSettled(released.map(({ session, started }) => session.await(started)))
    await this.#session?.close()
    await allFinished(endings.values())
  }

  async #query<Type extends Answer['type']>(query: Query, type: Type): Promise<Answer & { type: Type }> {
    const answer = await this.session().query(query)
    if (answer.type === 'refused') throw fromFailure(answer.failure)
    if (answer.type !== type) throw codedError('TRANSPORT_LOST', 'the far side answered another question')
    return answer as Answer & { type: Type }
  }
}

/** Every vm context in the thread uses one session, and so one nursery. */
function openDefaultSession(maxSpillBytes: number): Session {
  const session = sharedByThisBuild('default session', () => Session.local(maxSpillBytes))
  session.parseJson = JSON.parse
  return session
}

/** The runtime behind the package's own functions. It ends with the Node environment. */
export const defaultRuntime = new Runtime({}, openDefaultSession)
