// Bun's `child_process` is built on `Bun.spawn` and `Bun.spawnSync`.

import { connect, type NetConnectOpts } from 'node:net'
import { constants } from 'node:os'
import { types } from 'node:util'
import { errnoOf } from '../../protocol/errors.ts'
import type { Container } from '../container.ts'
import { spawnError } from '../errors.ts'
import { warnUncontained } from '../warning.ts'
import { runSync, type Environment, type HostRuntime } from './runtime.ts'

/** What `child_process` passes to `Bun.spawnSync`. */
interface BunOptions {
  cmd: string[]
  argv0: string
  env: Environment | undefined
  stdio: unknown[]
  timeout: number | undefined
  killSignal: number | undefined
  maxBuffer: number | undefined
}

interface BunGlobal {
  spawnSync(...args: unknown[]): object
}

/** `child_process` passes all of these, even when they are undefined. Bun's direct callers are left alone. */
const SIGNATURE = ['cmd', 'argv0', 'stdio', 'windowsHide', 'windowsVerbatimArguments', 'timeout', 'maxBuffer']

export function bun(): HostRuntime | undefined {
  const { Bun } = globalThis as { Bun?: BunGlobal }
  if (Bun === undefined || process.versions.bun === undefined) return undefined
  return {
    prepare: (program) => program,
    openSocket: (fd, options) => connect({ ...options, fd } as unknown as NetConnectOpts),
    datagramHandle: (fd) => ({ fd, exclusive: true }),
    hookSync(currentContainer) {
      const { spawnSync: original } = Bun
      return Reflect.set(Bun, 'spawnSync', function spawnSync(...args: unknown[]) {
        const container = currentContainer()
        const [options] = args
        const isFromModule = SIGNATURE.every((key) => Object.hasOwn(options ?? {}, key))
        if (!container || !isFromModule) return original(...args)
        const outcome = spawnSyncContained(container, options as BunOptions)
        if (typeof outcome !== 'string') return outcome
        const result = original(...args)
        warnUncontained(outcome)
        return result
      })
    },
  }
}

function spawnSyncContained(container: Container, options: BunOptions): object | string {
  const [file = '', ...rest] = options.cmd
  const args = [options.argv0, ...rest]
  const [first] = options.stdio
  const input = types.isArrayBufferView(first) ? (first as ArrayBufferView) : undefined
  const result = runSync(
    container,
    { file, args, env: options.env ?? process.env },
    {
      ...options,
      input,
      // By now, Bun has turned 'ignore' into null.
      stdio: options.stdio.map((item) => (item === null || item === input ? 'ignore' : item)),
      killSignal: options.killSignal ?? constants.signals.SIGTERM,
    },
  )
  if (typeof result === 'string') return result
  const { error, status, signal, output, pid } = result
  const exitedDueToTimeout = error === errnoOf('ETIMEDOUT')
  const exitedDueToMaxBuffer = error === errnoOf('ENOBUFS')
  if (error !== undefined && !exitedDueToTimeout && !exitedDueToMaxBuffer)
    throw spawnError(error, 'spawnSync', file, args)
  const [, stdout, stderr] = output ?? []
  return {
    pid,
    stdout,
    stderr,
    exitCode: status,
    signalCode: signal,
    exitedDueToTimeout,
    exitedDueToMaxBuffer,
  }
}
