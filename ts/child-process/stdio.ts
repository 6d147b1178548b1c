// Reads the `stdio` option into the entries that Node would make of it.

import type { Socket } from 'node:net'
import type { StdioEntry } from './internals.ts'

export interface Entry extends StdioEntry {
  /** The caller's stream, whose descriptor the child shares. */
  stream?: Partial<Socket>
}

/** Returns `undefined` for a value that the runtime has to judge. */
export function readStdio(option: unknown): Entry[] | undefined {
  const given = option ?? 'pipe'
  const list = typeof given === 'string' ? [given, given, given] : given
  if (!Array.isArray(list)) return undefined
  const entries = Array.from({ length: Math.max(list.length, 3) }, (_, fd) => readEntry(list[fd], fd))
  if (!entries.every((entry) => entry !== undefined)) return undefined
  return entries.filter(({ ipc }) => ipc).length > 1 ? undefined : entries
}

function readEntry(item: unknown, index: number): Entry | undefined {
  if (item == null) return { type: index < 3 ? 'pipe' : 'ignore' }
  if (item === 'ignore') return { type: 'ignore' }
  if (item === 'pipe' || item === 'overlapped') return { type: 'pipe' }
  if (item === 'ipc') return { type: 'pipe', ipc: true }
  if (item === 'inherit') return { type: 'fd', fd: index }
  if (isDescriptor(item)) return { type: 'fd', fd: item }
  const stream = item as Socket & { fd?: unknown; encrypted?: boolean; _handle?: { fd?: unknown } }
  // The descriptor of a TLS socket would bypass its encryption.
  const fd = stream.encrypted ? undefined : [stream.fd, stream._handle?.fd].find(isDescriptor)
  return fd === undefined ? undefined : { type: 'fd', fd, stream }
}

function isDescriptor(value: unknown): value is number {
  return Number.isInteger(value) && (value as number) >= 0
}
