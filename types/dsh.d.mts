import type { Context } from '@deepseek-ai/cordis'
import { SubprocessRuntime } from '@deepseek-ai/dsh-subprocess'
import type { Runtime } from './seam.js'

export interface Config {
  /** Where commands run. It stays yours to dispose of. Default: a local runtime of the plugin's own. */
  runtime?: Runtime | undefined
}

/** A cordis plugin that provides `ctx.subprocess`. */
export default class SpawnkeepSubprocess extends SubprocessRuntime {
  constructor(ctx: Context, config?: Config)
  resolveExecutable: SubprocessRuntime['resolveExecutable']
  spawn: SubprocessRuntime['spawn']
  spawnTerminal: SubprocessRuntime['spawnTerminal']
}
