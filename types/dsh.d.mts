import type { Duplex } from 'node:stream'
import type { Context } from '@deepseek-ai/cordis'
import {
  SubprocessRuntime,
  type SubprocessHandle,
  type SubprocessSpawnSpec,
  type SubprocessTerminalHandle,
  type SubprocessTerminalSpawnSpec,
} from '@deepseek-ai/dsh-subprocess'
import type { Runtime } from './runtime.js'

export interface Config {
  /** Where commands run. It stays yours to dispose of. Default: a local runtime of the plugin's own. */
  runtime?: Runtime | undefined
}

// These add what the harness has gained since 0.1.0-rc.8, so that they hold with either version installed.

export type HarnessSpec = SubprocessSpawnSpec & { stdio: { control?: 'pipe' | undefined } }

export type HarnessHandle = SubprocessHandle & { readonly control: Duplex | undefined }

export type HarnessTerminalSpec = SubprocessTerminalSpawnSpec & {
  terminalType?: string | undefined
  shellActivity?: boolean | undefined
}

export type HarnessTerminal = SubprocessTerminalHandle & {
  resize(cols: number, rows: number): Promise<void>
  inspectActivity(): Promise<TerminalActivity>
}

export interface TerminalActivity {
  state: 'idle' | 'busy' | 'unknown'
  revision: number
}

export interface TerminalEnvironment {
  platform: 'posix' | 'windows'
  defaultShell?: string
}

/** A cordis plugin that provides `ctx.subprocess`. */
export default class SpawnkeepSubprocess extends SubprocessRuntime {
  constructor(ctx: Context, config?: Config)
  resolveExecutable: SubprocessRuntime['resolveExecutable']
  terminalEnvironment(signal?: AbortSignal): Promise<TerminalEnvironment>
  spawn(spec: HarnessSpec): HarnessHandle
  spawnTerminal(spec: HarnessTerminalSpec): Promise<HarnessTerminal>
}
