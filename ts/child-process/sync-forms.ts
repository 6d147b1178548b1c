// The Sync forms under Node's permission model, which puts the binding behind them out of reach.
//
// Node's `spawn` still checks the arguments and prepares the shell and the environment. These functions
// do the little that the Sync forms add to that. Whatever they do not accept is left to Node's own.

import node from 'node:child_process'
import { constants } from 'node:os'
import { types } from 'node:util'
import { nameOfSignal } from '../spec/check.ts'
import type { Container } from './container.ts'
import { spawnError } from './errors.ts'
import { during, originalOf } from './hooks.ts'
import { discardHandle, handleOf, type SyncOptions } from './internals.ts'
import { readStdio } from './stdio.ts'

type Options = node.SpawnSyncOptions
type Result = node.SpawnSyncReturns<string | Buffer | null>

/** Returns a function that gives the call's result or throws its error; or nothing, if it has run nothing. */
export type SyncForm = (container: Container, args: unknown[]) => (() => unknown) | undefined

const { spawn } = node
const MAX_BUFFER = 1 << 20
/** What Node gives as `stdout` and `stderr` when the program has not started. */
const NO_OUTPUT = process.versions.node.startsWith('20.') ? null : undefined

export const spawnSync: SyncForm = (container, args) => {
  const [file, argv, options] = withArgv(args)
  const result = options === null ? undefined : run(container, file, argv, options ?? {})
  return result && (() => result)
}

export const execFileSync: SyncForm = (container, args) => {
  const [file, argv, options] = withArgv(args)
  const result = run(container, file, argv, options ?? {})
  return result && (() => outputOf(result, [options?.argv0 || file, ...argv].join(' '), options))
}

export const execSync: SyncForm = (container, args) => {
  const [command, options] = args as [string, Options | undefined]
  const shell = typeof options?.shell === 'string' ? options.shell : true
  const result = run(container, command, [], { ...options, shell })
  return result && (() => outputOf(result, command, options))
}

function withArgv([file, second, third]: unknown[]): [string, string[], Options | null | undefined] {
  const rest = second == null || Array.isArray(second) ? [second ?? [], third] : [[], second]
  return [file, ...rest] as [string, string[], Options]
}

function run(container: Container, file: string, argv: string[], given: Options): Result | undefined {
  const options = prepare(file, argv, given)
  const raw = options && container.runSync(options)
  if (!options || !raw) return undefined
  const { encoding } = given
  const output = raw.output?.map(
    (bytes) => (encoding && encoding !== 'buffer' ? bytes?.toString(encoding) : bytes) ?? null,
  )
  const error = raw.error && {
    error: spawnError(raw.error, 'spawnSync', options.file, options.args as string[]),
  }
  const [, stdout, stderr] = output ?? [NO_OUTPUT, NO_OUTPUT, NO_OUTPUT]
  return { ...raw, ...error, output: output ?? null, stdout, stderr } as Result
}

/** The options as Node would hand them to the binding, or `undefined` if Node has to judge them. */
function prepare(file: string, argv: string[], given: Options): SyncOptions | undefined {
  if (typeof given !== 'object' || Array.isArray(given)) return undefined
  try {
    const {
      timeout,
      maxBuffer,
      killSignal,
      input,
      encoding,
      stdio: option,
    } = { maxBuffer: MAX_BUFFER, ...given }
    const stdio = readStdio(option || undefined)
    const bytes =
      typeof input === 'string' ? Buffer.from(input, encoding as BufferEncoding) : input || undefined
    if (!stdio?.[0] || stdio.some(({ ipc }) => ipc) || (bytes && !types.isArrayBufferView(bytes)))
      return undefined
    if (timeout != null && !(Number.isInteger(timeout) && timeout >= 0)) return undefined
    if (maxBuffer != null && !(typeof maxBuffer === 'number' && maxBuffer >= 0)) return undefined
    if (bytes) stdio[0].input = bytes
    for (const entry of stdio.slice(1)) entry.writable = entry.type === 'pipe'
    const options = normalised(file, argv, { ...given, timeout: undefined, signal: undefined })
    const signal =
      typeof killSignal === 'number' ? nameOfSignal(killSignal) : (killSignal ?? 'SIGTERM').toUpperCase()
    const limits = { timeout: timeout ?? null, maxBuffer: maxBuffer ?? null }
    return (
      options && { ...options, ...limits, stdio, killSignal: constants.signals[signal as NodeJS.Signals] }
    )
  } catch {
    return undefined
  }
}

/** What Node's `spawn` makes of these arguments. Nothing is started. */
function normalised(file: string, argv: string[], options: node.SpawnOptions): SyncOptions | undefined {
  let seen: SyncOptions | undefined
  const observer: Container = {
    containChild(child) {
      const handle = handleOf(child)
      if (handle) discardHandle(handle)
      Reflect.set(child, 'spawn', (value: SyncOptions) => (seen = value))
    },
    runSync: () => undefined,
  }
  during(observer, () => originalOf(spawn)(file, argv, options))
  return seen
}

function outputOf(result: Result, command: string, options: Options | null | undefined): unknown {
  const { error, status, stdout, stderr } = result
  if (!options?.stdio && stderr) process.stderr.write(stderr)
  if (!error && status === 0) return stdout
  throw Object.assign(
    error ?? new Error(`Command failed: ${command}${stderr?.length ? `\n${stderr}` : ''}`),
    result,
  )
}
