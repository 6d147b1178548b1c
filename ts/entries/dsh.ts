// `spawnkeep/dsh`: a cordis plugin that provides `ctx.subprocess` to deepseek-harness.

import { createRequire } from 'node:module'
import { posix } from 'node:path'
import type { Duplex } from 'node:stream'
import type { Context } from '@deepseek-ai/cordis'
// As a namespace, so that an old version reaches the check below and does not fail to link.
import * as harness from '@deepseek-ai/dsh-subprocess'
import type { Handle, Runtime, Terminal } from '../../index.js'
import type {
  Config,
  HarnessHandle,
  HarnessSpec,
  HarnessTerminal,
  HarnessTerminalSpec,
  TerminalEnvironment,
} from '../../types/dsh.mjs'
import { api } from '../api/api.ts'
import { environment } from '../dsh/environment.ts'
import { PromptHook } from '../dsh/prompt-hook.ts'
import { forHarness } from '../dsh/terminal.ts'
import { codedError, messageOf } from '../protocol/errors.ts'
import { loginShell } from '../shell/resolve.ts'
import * as check from '../spec/check.ts'
import { STARTER } from '../spec/command.ts'
import { allFinished, noop, unlessAborted } from '../support/async.ts'
import { installedVersion, requirePeer } from '../support/peers.ts'
import { isWindows } from '../support/system.ts'
import { whenClosed } from '../terminal/terminal.ts'

const OLDEST_PEERS = { '@deepseek-ai/cordis': '4.0.1', '@deepseek-ai/dsh-subprocess': '0.1.0-rc.8' }
for (const [name, oldest] of Object.entries(OLDEST_PEERS)) {
  requirePeer('spawnkeep/dsh', name, installedVersion(createRequire(import.meta.url), name), oldest)
}

/** The descriptor of a command's control channel, and the variable that tells the command of it. */
const CONTROL_FD = 7
const CONTROL_MARKER = 'DSH_SUBPROCESS_CONTROL'

/** Older versions of the harness have no such class. */
const NotFoundError = Reflect.get(harness, 'SubprocessExecutableNotFoundError') as
  | ErrorConstructor
  | undefined

// cordis calls methods through a proxy, on which `#private` fields do not work.
export default class SpawnkeepSubprocess extends harness.SubprocessRuntime {
  private readonly runtime: Runtime
  private readonly isRemote: boolean
  /** The trees to end at disposal. A runtime from the config may have others as well. */
  private readonly live = new Set<Promise<Handle | Terminal>>()
  /** The control channels that are still open. One that has unread bytes outlasts its tree. */
  private readonly channels = new Set<Duplex>()
  private readonly state = { disposed: false }

  constructor(ctx: Context, config: Config = {}) {
    super(ctx)
    this.runtime = config.runtime ?? api.createRuntime()
    this.isRemote = Reflect.get(this.runtime, 'isRemote') === true
    const dispose = async (): Promise<void> => {
      this.state.disposed = true
      const ends = [...this.live].map((tree) => tree.then((started) => started[Symbol.asyncDispose](), noop))
      await allFinished(ends).finally(async () => {
        for (const channel of this.channels) channel.destroy()
        if (!config.runtime) await this.runtime.dispose()
      })
    }
    ctx.effect(() => dispose, 'spawnkeep teardown')
  }

  async resolveExecutable(
    command: string,
    env?: Readonly<Record<string, string>>,
    signal?: AbortSignal,
  ): Promise<string> {
    try {
      const path = await this.runtime.resolveExecutable(command, env, signal)
      // Like the harness's own provider, this removes `..` from an entry of PATH, and follows no links.
      return path === command || !path.startsWith('/') ? path : posix.normalize(path)
    } catch (error) {
      // The codes that are not an errno mean that the search itself failed.
      const isMiss = error instanceof api.CommandError && /^E[A-Z]+$/.test(error.code)
      throw isMiss && NotFoundError ? new NotFoundError(error.message, { cause: error }) : error
    }
  }

  async terminalEnvironment(signal?: AbortSignal): Promise<TerminalEnvironment> {
    signal?.throwIfAborted()
    const { isRemote, runtime } = this
    const platform = isWindows && !isRemote ? 'windows' : 'posix'
    const defaultShell =
      platform === 'windows'
        ? process.env.ComSpec
        : await unlessAborted(loginShell({ isRemote, run: (spec) => runtime.run(spec) }), signal)
    return { platform, ...(defaultShell ? { defaultShell } : {}) }
  }

  spawn({ argv, cwd, stdio: { control, ...stdio }, graceMs, signal, env = {} }: HarnessSpec): HarnessHandle {
    // The harness's own provider refuses these three, where spawnkeep would not.
    if (graceMs === 0) throw check.outOfRange(graceMs, 'graceMs', 'a positive finite number')
    if (signal?.aborted)
      throw new Error(`aborted before spawn: ${messageOf(signal.reason)}`, { cause: signal.reason })
    if (Object.keys(env).some((name) => name.toUpperCase() === CONTROL_MARKER && env[name] !== undefined))
      throw check.invalid(`${CONTROL_MARKER} is reserved for the control channel; set stdio.control instead`)

    const extra: Record<number, 'pipe'> = control ? { [CONTROL_FD]: control } : {}
    const variables = environment({ ...env, [CONTROL_MARKER]: control }, this.isRemote)
    const handle = this.track(() =>
      this.runtime.spawn({ argv, cwd, stdio: { ...stdio, extra }, graceMs, signal, ...variables }),
    )
    handle.done.catch((error: unknown) => nameSyscall(error, argv))
    const channel = handle.extra[CONTROL_FD]
    if (channel) this.channels.add(channel.once('close', () => this.channels.delete(channel)))
    return Object.assign(handle, { control: channel })
  }

  async spawnTerminal(spec: HarnessTerminalSpec): Promise<HarnessTerminal> {
    const { argv, cwd, rows, cols, graceMs, signal, terminalType } = spec
    // Older versions read every terminal as text.
    const env = { TERM: 'dumb', ...spec.env, ...(terminalType !== undefined && { TERM: terminalType }) }
    // A session ends with its shell, unless the harness watches the jobs that are left.
    const leftovers = spec.shellActivity ? 'keep' : 'terminate'
    // Only Linux says whether a process waits for input, and without that no living shell is idle.
    const isWatched = spec.shellActivity && (this.isRemote || process.platform === 'linux')
    const hook = isWatched ? PromptHook.for(argv) : undefined
    const start = (): Promise<Terminal> =>
      this.runtime.spawnTerminal({
        argv,
        cwd,
        rows,
        cols,
        graceMs,
        signal,
        leftovers,
        ...environment(env, this.isRemote),
        ...(hook && { [STARTER]: hook.starter }),
      })
    try {
      return forHarness(await this.track(start), hook)
    } catch (error) {
      nameSyscall(error, argv)
      throw error
    }
  }

  private track<T extends Handle | Promise<Terminal>>(start: () => T): T {
    if (this.state.disposed) throw codedError('DISPOSED', 'the subprocess service has been disposed')
    const started = start()
    const tree = Promise.resolve<Handle | Terminal>(started)
    this.live.add(tree)
    void tree.then(whenClosed, noop).finally(() => this.live.delete(tree))
    return started
  }
}

/** The harness knows a program that could not be started by the fields that Node gives that error. */
function nameSyscall(error: unknown, [program, ...spawnargs]: readonly string[]): void {
  if (error instanceof api.CommandError && 'errno' in error && error.path === program)
    Object.assign(error, { syscall: `spawn ${program}`, spawnargs })
}
