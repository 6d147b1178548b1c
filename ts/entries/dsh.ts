// `spawnkeep/dsh`: a cordis plugin that provides `ctx.subprocess` to deepseek-harness.

import { createRequire } from 'node:module'
import type { Context } from '@deepseek-ai/cordis'
// As a namespace, so that an old version reaches the check below and does not fail to link.
import * as seam from '@deepseek-ai/dsh-subprocess'
import type {
  SubprocessHandle,
  SubprocessSpawnSpec,
  SubprocessTerminalHandle,
  SubprocessTerminalSpawnSpec,
} from '@deepseek-ai/dsh-subprocess'
import type { Config } from '../../types/dsh.mjs'
import type { Handle, Runtime, Terminal } from '../../types/seam.js'
import { api, async, codedError, installedVersion, requirePeer, whenClosed } from '../core.ts'

const OLDEST_PEERS = { '@deepseek-ai/cordis': '4.0.1', '@deepseek-ai/dsh-subprocess': '0.1.0-rc.8' }
for (const [name, oldest] of Object.entries(OLDEST_PEERS)) {
  requirePeer('spawnkeep/dsh', name, installedVersion(createRequire(import.meta.url), name), oldest)
}

/** The harness's own scrub, as patterns, so that it also applies to a far side's environment. */
const SCRUB = { inheritEnv: 'all', dropEnv: ['*KEY*', '*PASSWORD*', '*SECRET*', '*TOKEN*', 'DSH_*'] } as const

// cordis calls methods through a proxy, on which `#private` fields do not work.
export default class SpawnkeepSubprocess extends seam.SubprocessRuntime {
  private readonly runtime: Runtime
  /** The trees to end at disposal. A runtime from the config may have others as well. */
  private readonly live = new Set<Promise<Handle | Terminal>>()
  private readonly state = { disposed: false }

  constructor(ctx: Context, config: Config = {}) {
    super(ctx)
    this.runtime = config.runtime ?? api.createRuntime()
    const dispose = async (): Promise<void> => {
      this.state.disposed = true
      const ends = [...this.live].map((tree) =>
        tree.then((started) => started[Symbol.asyncDispose](), async.noop),
      )
      await async.allFinished(ends).finally(() => (config.runtime ? undefined : this.runtime.dispose()))
    }
    ctx.effect(() => dispose, 'spawnkeep teardown')
  }

  resolveExecutable(
    command: string,
    env?: Readonly<Record<string, string>>,
    signal?: AbortSignal,
  ): Promise<string> {
    return this.runtime.resolveExecutable(command, env, signal)
  }

  spawn({ argv, cwd, stdio, graceMs, signal, env }: SubprocessSpawnSpec): SubprocessHandle {
    return this.track(() => this.runtime.spawn({ argv, cwd, stdio, graceMs, signal, env, ...SCRUB }))
  }

  async spawnTerminal({
    argv,
    cwd,
    env,
    rows,
    cols,
    graceMs,
    signal,
  }: SubprocessTerminalSpawnSpec): Promise<SubprocessTerminalHandle> {
    // The harness reads a terminal as text, and expects its session to end with its shell.
    const spec = {
      argv,
      cwd,
      env: { TERM: 'dumb', ...env },
      rows,
      cols,
      graceMs,
      signal,
      leftovers: 'terminate',
    } as const
    return this.track(() => this.runtime.spawnTerminal({ ...spec, ...SCRUB }))
  }

  private track<T extends Handle | Promise<Terminal>>(start: () => T): T {
    if (this.state.disposed) throw codedError('DISPOSED', 'the subprocess service has been disposed')
    const started = start()
    const tree = Promise.resolve<Handle | Terminal>(started)
    this.live.add(tree)
    void tree.then(whenClosed, async.noop).finally(() => this.live.delete(tree))
    return started
  }
}
