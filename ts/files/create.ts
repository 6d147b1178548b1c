// `createFiles`.

import { resolve } from 'node:path'
import type * as api from '../../index.js'
import type { Launcher } from '../handle/launcher.ts'
import * as check from '../spec/check.ts'
import { checkDefaults } from '../spec/defaults.ts'
import { filesOf } from './files.ts'
import { Service } from './service.ts'

export async function createFiles(runtime: Launcher, options: unknown = {}): Promise<api.DisposableFiles> {
  const given = checkDefaults(check.fields(options, 'options', ['cwd', 'user', 'confine']), 'options')
  const { cwd, user, confine, env, treeLimits } = runtime.withDefaults(given)
  const directory = check.optional(check.path, cwd, 'cwd')
  const service = new Service(runtime, {
    // A later server must start in the same place, wherever the host has gone by then.
    cwd: runtime.isRemote ? directory : resolve(directory ?? '.'),
    user,
    confine,
    // `~/` in the rules goes by HOME, and the size of a private `/tmp` by the memory limit.
    env: env?.HOME === undefined ? undefined : { HOME: env.HOME },
    treeLimits: confine && treeLimits?.memoryBytes ? { memoryBytes: treeLimits.memoryBytes } : undefined,
  })
  const { handle } = service.server()
  await handle.client.await(handle.started)
  const dispose = (): Promise<void> => service.dispose()
  return { ...filesOf(service), dispose, [Symbol.asyncDispose]: dispose }
}
