// All that is known of Node's private parts. Each is checked before it is used.
//
// Node's own code validates the arguments, makes the streams and runs IPC. Only the last step, the
// call into libuv, is replaced: `child._handle` for a ChildProcess, and the `spawn_sync` binding
// for the Sync forms.

import type { ChildProcess } from 'node:child_process'
import { outsideCaller } from '../support/async.ts'
import { isWindows } from '../support/system.ts'

/** An entry of the `stdio` array that Node has normalised. */
export interface StdioEntry {
  type: 'ignore' | 'pipe' | 'overlapped' | 'inherit' | 'fd' | 'wrap'
  fd?: number
  handle?: { fd: number; open(fd: number): number }
  /** Whether this pipe is the IPC channel. */
  ipc?: boolean
  /** For the Sync forms, from the child's point of view. */
  writable?: boolean
  input?: ArrayBufferView
}

export interface SpawnOptions {
  file: string
  args?: unknown[] | undefined
  cwd?: unknown
  envPairs?: string[] | undefined
  stdio: StdioEntry[]
  detached?: boolean | undefined
  windowsHide?: boolean | undefined
  windowsVerbatimArguments?: boolean | undefined
  uid?: number | null | undefined
  gid?: number | null | undefined
}

/** The options that Bun or Deno has checked, and hands to `ChildProcess.prototype.spawn`. */
export interface RuntimeOptions extends Omit<SpawnOptions, 'stdio'> {
  stdio?: unknown
  env?: Record<string, unknown> | null | undefined
  serialization?: unknown
  signal?: AbortSignal | undefined
  killSignal?: NodeJS.Signals | number | undefined
}

export interface SyncOptions extends SpawnOptions {
  timeout?: number | null
  maxBuffer?: number | null
  killSignal?: number
}

export interface SyncResult {
  error?: number
  status: number | null
  signal: string | null
  output: (Buffer | null)[] | null
  pid: number
}

/** What a ChildProcess expects of its `_handle`. Errors are negative errnos. */
export interface ProcessHandle {
  pid: number | undefined
  onexit: (status: number | null, signal: string) => void
  spawn(...args: unknown[]): number
  kill(signal: number): number
  ref(): void
  unref(): void
  close(): void
}

type Internal = ChildProcess & { _handle?: ProcessHandle | null }

const CAN_CLOSE_AFTER_REFUSAL = !isWindows && /^1\.(4\d|5[01])\./.test(process.versions.uv)

/** The `kProcessFlag` constants in Node's process_wrap.cc. */
const FLAGS = { detached: 1, windowsHide: 2, windowsVerbatimArguments: 4 }

export function handleOf(child: Internal): ProcessHandle | null | undefined {
  return child._handle
}

/** Gives a child that has not spawned yet another handle. The old one was never opened. */
export function replaceHandle(child: Internal, replace: (original: ProcessHandle) => ProcessHandle): void {
  if (child._handle) child._handle = replace(child._handle)
}

/**
 * Node frees a handle only once it has tried to spawn. So this has it try with a descriptor that libuv
 * refuses before it forks. `argumentCount` is how many arguments this Node gives to `spawn`, if that is known.
 *
 * From 1.52 on, libuv corrupts memory when such a handle is closed. There the handle stays, and must hold on
 * to nothing: neither its child, nor the async context that it was made in.
 */
export function discardHandle(
  handle: ProcessHandle & { asyncReset?(resource: object): void },
  argumentCount = 0,
): void {
  if (CAN_CLOSE_AFTER_REFUSAL && argumentCount > 0) {
    const stdio = [{ type: 'fd', fd: -1 }]
    if (argumentCount === 1) handle.spawn(Object.assign(Object.create(null), { file: '', stdio }))
    else handle.spawn('', [], undefined, [], stdio, 0, undefined, undefined)
    return handle.close()
  }
  outsideCaller(() => handle.asyncReset?.(handle))
  for (const key of Reflect.ownKeys(handle)) Reflect.set(handle, key, undefined)
}

/** Reads the arguments of `_handle.spawn`: one object up to Node 22, and eight values from 24 on. */
export function readSpawnArguments(args: unknown[]): SpawnOptions | undefined {
  const [file, argv, cwd, envPairs, stdio, flags, uid, gid] = args
  const switches = Object.entries(FLAGS).map(([name, flag]) => [name, (Number(flags) & flag) !== 0])
  const options =
    args.length === 8 && typeof flags === 'number'
      ? { file, args: argv, cwd, envPairs, stdio, uid, gid, ...Object.fromEntries(switches) }
      : file
  return (args.length === 1 || args.length === 8) && areSpawnOptions(options) ? options : undefined
}

export function areSpawnOptions(value: unknown): value is SpawnOptions {
  const { file, stdio } = (value ?? {}) as Partial<SpawnOptions>
  const known = ['ignore', 'pipe', 'overlapped', 'inherit', 'fd', 'wrap']
  return (
    typeof file === 'string' && Array.isArray(stdio) && stdio.every((entry) => known.includes(entry?.type))
  )
}
