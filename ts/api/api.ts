// The `spawnkeep` entry's exports. `index.d.ts` describes them.

import type * as declared from '../../index.js'
import { ChildProcess, functions } from '../child-process/index.ts'
import { CommandError } from '../protocol/errors.ts'
import { defaultRuntime, Runtime } from '../runtime/runtime.ts'
import { lazy } from '../support/lazy.ts'
import { FrameDecoder } from '../text/frames.ts'
import { nonInteractiveEnv, plainText } from '../text/plain.ts'

const jobs = lazy<typeof import('../jobs/jobs.ts')>(() => require('../jobs/jobs.ts'))

function spawn(...args: unknown[]): unknown {
  const [first] = args
  const isObject = typeof first === 'object' && first !== null && !Array.isArray(first)
  const isSpec = isObject && (args.length === 1 || 'argv' in first)
  return Reflect.apply(isSpec ? defaultRuntime.spawn : functions.spawn, undefined, args)
}

export const api: { [Name in keyof typeof declared as Exclude<Name, 'default'>]: (typeof declared)[Name] } = {
  ...functions,
  ChildProcess,
  spawn: spawn as typeof declared.spawn,
  run: defaultRuntime.run,
  spawnTerminal: defaultRuntime.spawnTerminal,
  resolveExecutable: defaultRuntime.resolveExecutable,
  resolveShell: defaultRuntime.resolveShell,
  createShellSession: defaultRuntime.createShellSession,
  createFiles: defaultRuntime.createFiles,
  attach: defaultRuntime.attach,
  listNamed: defaultRuntime.listNamed,
  capabilities: defaultRuntime.capabilities,
  workspacePolicy: defaultRuntime.workspacePolicy,
  createConfinement: defaultRuntime.createConfinement,
  createRuntime: (options) => new Runtime(options),
  createJobs: (options) => new (jobs().Jobs)(options),
  CommandError,
  FrameDecoder,
  nonInteractiveEnv,
  plainText,
}
