// A runtime: the commands that end together, and the engine that runs them.

import type * as api from '../../index.js'
import { EngineClient, REALM } from '../engine/client.ts'
import { isRelativePath, pathKey, runsOnWindows } from '../engine/windows.ts'
import { CommandHandle, type Starter } from '../handle/handle.ts'
import type { Launcher } from '../handle/launcher.ts'
import { codedError } from '../protocol/errors.ts'
import { run } from '../run/run.ts'
import * as check from '../spec/check.ts'
import type { CheckedSpec } from '../spec/command.ts'
import { checkDefaults, withDefaults } from '../spec/defaults.ts'
import { overrides } from '../spec/environment.ts'
import { checkSpawn } from '../spec/stdio.ts'
import { allFinished, noop, outsideCaller, unlessAborted } from '../support/async.ts'
import { lazy } from '../support/lazy.ts'
import { BUILD, sharedByThisBuild } from '../support/thread.ts'

const policies = lazy<typeof import('../confinement/policy.ts')>(() => require('../confinement/policy.ts'))
const confinements = lazy<typeof import('../confinement/shared.ts')>(() =>
  require('../confinement/shared.ts'),
)
const files = lazy<typeof import('../files/create.ts')>(() => require('../files/create.ts'))
const named = lazy<typeof import('../named/attach.ts')>(() => require('../named/attach.ts'))
const shells = lazy<typeof import('../shell/resolve.ts')>(() => require('../shell/resolve.ts'))
const terminals = lazy<typeof import('../terminal/terminal.ts')>(() => require('../terminal/terminal.ts'))
const sessions = lazy<typeof import('../shell/session/create.ts')>(() =>
  require('../shell/session/create.ts'),
)

/** What the functions of `spawnkeep/remote` return. */
export interface Transport extends api.Transport {
  /** The build that made it. Another build's client may speak another protocol. */
  readonly build: string
  connect(maxSpillBytes: number): EngineClient
}

/**
 * Closes the client of a runtime that was dropped without `dispose()`, which frees its nursery or
 * its link. A living command refers to its runtime, so only an idle one can be collected. Spill files
 * must last until the host ends, since the caller may still have their paths.
 */
const droppedRuntimes = new FinalizationRegistry<EngineClient>((client) => {
  if (client.usable && !client.hasSpilled) void client.close()
})

export class Runtime implements api.Runtime, Launcher {
  readonly isRemote: boolean
  readonly #connect: () => EngineClient
  readonly #defaults: api.CommandDefaults | undefined
  readonly #handles = new Set<CommandHandle>()
  #client: EngineClient | undefined
  #disposal: Promise<void> | undefined

  constructor(options: api.RuntimeOptions = {}, openLocal = EngineClient.local) {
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
    return this.#client?.usable === true
  }

  client(): EngineClient {
    if (this.#disposal) throw codedError('DISPOSED', 'the runtime has been disposed')
    if (this.#client?.usable) return this.#client
    this.#client = outsideCaller(this.#connect)
    droppedRuntimes.unregister(this)
    if (this !== defaultRuntime) droppedRuntimes.register(this, this.#client, this)
    return this.#client
  }

  withDefaults<Spec extends api.CommandDefaults>(spec: Spec): Spec {
    return withDefaults(spec, this.#defaults)
  }

  // These are arrow functions, so that callers can take them off the runtime. The casts are for result
  // types that follow from the spec.

  readonly start = (checked: CheckedSpec): CommandHandle => {
    const starter = checked.starter as Starter | undefined
    if (starter) return starter({ ...checked, starter: undefined }, this.start)
    const handle = new CommandHandle(this.client(), checked)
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
    return await terminals().spawnTerminal(this.start, this.withDefaults(spec))
  }) as api.Runtime['spawnTerminal']

  readonly resolveShell = async (options?: api.ShellOptions): Promise<api.Shell> => {
    const client = this.client()
    const place = { isRemote: client.link !== undefined, isWindows: runsOnWindows(client) }
    return shells().resolveShell(
      { ...place, run: this.run, resolveExecutable: this.resolveExecutable },
      options,
    )
  }

  readonly createShellSession = async (options?: api.ShellSessionOptions): Promise<api.ShellSession> => {
    return await sessions().createShellSession(this, options)
  }

  readonly createFiles = async (options?: api.FilesOptions): Promise<api.DisposableFiles> =>
    await files().createFiles(this, options)

  readonly attach = async (name: string): Promise<api.AttachedTree | undefined> =>
    await named().attach(this, name)

  readonly listNamed = async (): Promise<api.NamedTree[]> => await named().listNamed(this)

  readonly resolveExecutable = async (
    command: string,
    given: api.Env = {},
    signal?: AbortSignal,
  ): Promise<string> => {
    if (isRelativePath(this.client(), check.word(command, 'command'))) {
      throw check.invalid(`command '${command}' is a relative path; give an absolute path or a bare name`)
    }
    overrides(given, 'env')
    const env = { ...this.#defaults?.env, ...given }
    check.optional(check.abortSignal, signal, 'signal')?.throwIfAborted()
    const key = pathKey(this.client(), env)
    const inherit = key === undefined
    const isRemote = this.client().link !== undefined
    const path = inherit && !isRemote ? process.env.PATH : env[key ?? 'PATH']
    const query = { type: 'resolve', command, path, inherit: inherit && isRemote } as const
    return (await unlessAborted(this.client().query(query, 'resolved'), signal)).path
  }

  readonly capabilities = async (): Promise<api.Capabilities> => {
    const {
      capabilities,
      confine: support,
      platform,
    } = await this.client().query({ type: 'capabilities' }, 'capabilities')
    const { isBrokered, ...confine } = support
    const withoutBroker = confine.readOnly ? 'namespaces' : confine.read ? 'landlock' : 'none'
    return {
      ...capabilities,
      canConfine: confine.read && confine.write && confine.network,
      confine,
      confinement: isBrokered ? 'broker' : withoutBroker,
      platform,
    }
  }

  readonly workspacePolicy = async (
    root: string,
    options?: api.WorkspacePolicyOptions,
  ): Promise<api.Confine> => await policies().workspacePolicy(this, root, options)

  readonly createConfinement = async (confine: api.Confine): Promise<api.Confinement> => {
    const cwd = check.optional(check.path, this.#defaults?.cwd, 'cwd')
    const rules = this.withDefaults({ confine: check.record(confine, 'confine') }).confine
    return await confinements().createConfinement(this.client(), rules, cwd, this.#defaults)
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
      await handle.client.await(handle.done).catch(noop)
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
    // Nor may a released shell be cut off from its script.
    const released = [...this.#handles].filter((handle) => handle.released)
    await Promise.allSettled(
      released.map(({ client, started, sideInputWritten }) =>
        client.await(Promise.all([client.link && started, sideInputWritten])),
      ),
    )
    await this.#client?.close()
    await allFinished(endings.values())
  }
}

/** Every vm context in the thread uses one client, and so one nursery. */
function openDefaultClient(maxSpillBytes: number): EngineClient {
  const client = sharedByThisBuild('default client', () => EngineClient.local(maxSpillBytes))
  client.realm = REALM
  return client
}

/** The runtime behind the package's own functions. It ends with the Node environment. */
export const defaultRuntime = new Runtime({}, openDefaultClient)
