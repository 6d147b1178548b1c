// What the features get of the runtime that they work in, which is above them and so cannot be imported.

import type { CommandDefaults, Runtime } from '../../index.js'
import type { EngineClient } from '../engine/client.ts'
import type { CheckedSpec } from '../spec/command.ts'
import type { CommandHandle } from './handle.ts'

export interface Launcher extends Pick<
  Runtime,
  'run' | 'spawn' | 'resolveExecutable' | 'resolveShell' | 'capabilities'
> {
  readonly isRemote: boolean
  /** The engine's client, which is opened on first use, and again after a link is lost. */
  client(): EngineClient
  /** Starts a command that ends with the runtime. The runtime's defaults do not apply to it. */
  readonly start: (checked: CheckedSpec) => CommandHandle
  withDefaults<Spec extends CommandDefaults>(spec: Spec): Spec
}
