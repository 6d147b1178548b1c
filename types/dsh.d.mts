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

/** The plugin's settings. */
export interface Config {
  /** Where commands run. It stays yours to dispose of. Default: a local runtime of the plugin's own. */
  runtime?: Runtime | undefined
}

// These add what the harness has gained since 0.1.0-rc.8, so that they hold with either version installed.

/** The harness's spec for a command, with its control pipe. */
export type HarnessSpec = SubprocessSpawnSpec & { stdio: { control?: 'pipe' | undefined } }

/** The harness's handle, with its control pipe. */
export type HarnessHandle = SubprocessHandle & { readonly control: Duplex | undefined }

/** The harness's spec for a terminal. */
export type HarnessTerminalSpec = SubprocessTerminalSpawnSpec & {
  /** The value of `TERM`. */
  terminalType?: string | undefined
  /** Has a shell report its prompts, for `inspectActivity`. Default: `false`. */
  shellActivity?: boolean | undefined
}

/** The harness's terminal. */
export type HarnessTerminal = SubprocessTerminalHandle & {
  /** Sets the size. The columns come first. */
  resize(cols: number, rows: number): Promise<void>
  /** Says whether the terminal could be closed without losing work. */
  inspectActivity(): Promise<TerminalActivity>
}

/** What a terminal is doing. */
export interface TerminalActivity {
  /** It is `'idle'` only at the shell's own prompt. */
  state: 'idle' | 'busy' | 'unknown'
  /** Goes up when the activity may have changed. */
  revision: number
}

/** What the harness needs to know to open a terminal on the runtime's machine. */
export interface TerminalEnvironment {
  /** The family of its operating system. */
  platform: 'posix' | 'windows'
  /** The user's shell there, if one is known. */
  defaultShell?: string
}

/** A cordis plugin that provides `ctx.subprocess`. */
export default class SpawnkeepSubprocess extends SubprocessRuntime {
  /** Cordis calls this, from `ctx.plugin(SpawnkeepSubprocess, config)`. */
  constructor(ctx: Context, config?: Config)
  /** Finds a program on the runtime's machine. */
  resolveExecutable: SubprocessRuntime['resolveExecutable']
  /** Describes the runtime's machine. */
  terminalEnvironment(signal?: AbortSignal): Promise<TerminalEnvironment>
  /** Starts a command. */
  spawn(spec: HarnessSpec): HarnessHandle
  /** Starts a command on a new pseudo-terminal. */
  spawnTerminal(spec: HarnessTerminalSpec): Promise<HarnessTerminal>
}
