// Deno's `child_process` is built on its module `internal/child_process`.

import { createRequire } from 'node:module'
import { Socket } from 'node:net'
import { constants } from 'node:os'
import { types } from 'node:util'
import { AbortError } from '../../protocol/errors.ts'
import { onAbort } from '../../support/async.ts'
import { nextTick } from '../../support/timers.ts'
import type { Container } from '../container.ts'
import { spawnError } from '../errors.ts'
import { CAUSES, warnUncontained } from '../warning.ts'
import { fromPairs, runSync, toPairs, type HostRuntime, type Program, type SyncCall } from './runtime.ts'

/** What `child_process` passes to the internal `spawnSync`. */
interface DenoOptions extends Program, Omit<SyncCall, 'args' | 'input'> {
  input?: unknown
  encoding?: BufferEncoding | 'buffer' | null
}

type SpawnSync = (options: Partial<DenoOptions>) => { pid?: number; error?: { spawnargs?: string[] } }

/** A package in Deno's global cache, such as `npm/registry.example/name/1.0.0/`. */
const CACHED_PACKAGE = /\/npm\/[^/]+\/(@[^/]+\/)?[^/]+\/\d+\.\d+\.\d+[^/]*\//

export function deno(): HostRuntime | undefined {
  if (process.versions.deno === undefined) return undefined
  const internal = internalModule()
  const original = internal?.spawnSync
  if (internal === undefined || typeof original !== 'function') return undefined
  return {
    prepare: (program) => prepare(program, original),
    openSocket: (fd, options) => new Socket({ ...options, fd, readable: true, writable: true }),
    datagramHandle(fd) {
      // Deno's `bind({ fd })` does not recognise a UDP socket.
      const handle = new (Reflect.get(process, 'binding')('udp_wrap').UDP)()
      handle.open(fd)
      return handle
    },
    hookSync: (currentContainer) =>
      Reflect.set(internal, 'spawnSync', function spawnSync(options: DenoOptions) {
        const container = options.cwd === NOWHERE ? undefined : currentContainer()
        if (container === undefined) return original(options)
        const outcome = spawnSyncContained(container, options, original)
        if (typeof outcome !== 'string') return outcome
        const result = original(options)
        if (result.pid) warnUncontained(outcome)
        return result
      }),
    afterSpawn(child, { signal, killSignal }) {
      if (!signal) return
      const abort = (): unknown =>
        child.kill(killSignal) && child.emit('error', new AbortError(signal.reason))
      if (signal.aborted) nextTick(abort)
      else child.once('exit', onAbort(signal, abort))
    },
  }
}

function internalModule(): { spawnSync?: SpawnSync } | undefined {
  try {
    return createRequire('/')('internal/child_process')
  } catch {
    return undefined
  }
}

/** A working directory that cannot exist, since nobody can make an entry in /dev/fd. */
const NOWHERE = '/dev/fd/nowhere'

/**
 * Where a command runs Deno itself, Deno rewrites Node's flags into its own, even inside a shell line.
 * It does not export that step. But a start that fails reports the rewritten arguments, and leaves its
 * changes in the environment that it was given.
 */
function prepare(program: Program, spawnSync: SpawnSync): Program | string {
  const { file, args } = program
  const { execPath } = process
  const runsDeno =
    [file, ...args].some((arg) => arg.includes(execPath)) ||
    (args[1] === '-c' && Object.values(program.env).includes(execPath))
  if (!runsDeno) return program
  if (args.some((arg) => CACHED_PACKAGE.test(arg)))
    return "only Deno can tell a child how to resolve the packages in Deno's own cache"
  const env = fromPairs(toPairs(program.env))
  const rewritten = spawnSync({ file, args, env, cwd: NOWHERE, stdio: 'ignore' }).error?.spawnargs
  if (rewritten === undefined)
    return 'this version of Deno starts itself in a way that spawnkeep does not know'
  return { file, args: [args[0] ?? file, ...rewritten], env }
}

function spawnSyncContained(
  container: Container,
  options: DenoOptions,
  original: SpawnSync,
): object | string {
  const { file, env, encoding } = options
  const args = options.args.map(String)
  const input = typeof options.input === 'string' ? Buffer.from(options.input) : (options.input ?? undefined)
  const isKnown = input === undefined || types.isArrayBufferView(input)
  const result = runSync(container, isKnown ? prepare({ file, args, env }, original) : CAUSES.options, {
    ...options,
    input: input as ArrayBufferView | undefined,
    killSignal: options.killSignal ?? constants.signals.SIGTERM,
  })
  if (typeof result === 'string') return result
  const { error, status, signal, pid } = result
  const output = result.output?.map((bytes) =>
    bytes && encoding && encoding !== 'buffer' ? bytes.toString(encoding) : bytes,
  )
  const failure = error !== undefined && { error: spawnError(error, 'spawnSync', file, args) }
  return { ...failure, pid, status, signal, stdout: output?.[1], stderr: output?.[2], output: output ?? null }
}
