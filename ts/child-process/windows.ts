// Where a child of the `child_process` functions differs on Windows. Elsewhere, nothing here has any effect.

import { isMainThread } from 'node:worker_threads'
import { WINDOWS_SIGNALS } from '../engine/windows.ts'
import { addon } from '../native/load.ts'
import type { Program } from '../protocol/wire.ts'
import { isWindows } from '../support/system.ts'
import type { SpawnOptions, StdioEntry } from './internals.ts'

/** Why this child has to be left to Node, if it has. It is then not contained, and claims no proof. */
export function obstacleOnWindows({ stdio }: SpawnOptions): string | undefined {
  if (!isWindows) return undefined
  // Node reveals a stream's handle only if the stream was opened from a descriptor, as ours are.
  if (stdio.some(({ type, handle }) => type === 'wrap' && (handle?.fd ?? -1) < 0))
    return "on Windows, a stream that spawnkeep did not open cannot be a child's stdio"
  if (stdio.some(({ ipc }) => ipc) && !addon().canSetIpcPeer())
    return 'this version of libuv has IPC channels that spawnkeep does not know'
  return undefined
}

/** The two ends of a child's pipe. */
export function pipeFor({ type, ipc }: StdioEntry): [ours: number, theirs: number] {
  return isWindows && (ipc || type === 'overlapped')
    ? addon().overlappedPair()
    : addon().socketPair(!isMainThread)
}

/** Tells libuv which process the IPC channel leads to. It has to know that in order to send a socket. */
export function introduceIpcPeer({ stdio }: SpawnOptions, pid: number): void {
  const channel = isWindows ? stdio.find(({ ipc }) => ipc)?.handle : undefined
  if (channel) addon().setIpcPeer(channel.fd, pid)
}

export function windowsOptions(options: SpawnOptions): Partial<Program> {
  if (!isWindows) return {}
  return {
    windowsHide: options.windowsHide === true,
    windowsVerbatimArguments: options.windowsVerbatimArguments === true,
  }
}

/** As in Node, a signal that Windows has no use for counts as SIGKILL. */
export function signalToSend(signal: string | undefined): string | undefined {
  return isWindows && signal !== undefined && !WINDOWS_SIGNALS.includes(signal) ? 'SIGKILL' : signal
}

/** libuv's name for the failure that the engine calls `code`. */
export function libuvCode(code: string): string {
  return (isWindows && { UNSUPPORTED: 'ENOTSUP', ENOEXEC: 'EFTYPE' }[code]) || code
}
