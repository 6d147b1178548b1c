// The frames between the host and the file server. `crates/files/src/protocol.rs` describes them.

import type { FileEntry, FileType } from '../../index.js'

export const KINDS = { message: 0, data: 1, commit: 2, credit: 3, cancel: 4 } as const

export const MAX_PAYLOAD_BYTES = 256 << 10

export type Operation =
  | { type: 'read'; start: number; length?: number | undefined; maxBytes?: number; credit?: number }
  | { type: 'write' | 'stat' | 'readdir' }
  | { type: 'mkdir'; recursive: boolean }
  | { type: 'rename'; to: string }
  | { type: 'rm'; recursive: boolean; force: boolean }

export interface Request {
  /** The bytes of the directory from which relative paths start. If it is empty, that is the server's own. */
  base: number[]
  path: string
  operation: Operation
}

/** The addon's parser has checked its shape. Whether it fits its call is for the call to check. */
export type Answer =
  | { type: 'stored' | 'done' }
  | { type: 'entries'; entries: FileEntry[] }
  | { type: 'stat'; kind: FileType; size: number; mode: number; mtimeMs: number }
  | { type: 'failed'; code: string; reason: string | null; within: string[]; above: number }

/** Data is a range of the chunk that the parser was given. */
export type Event = { id: number; answer: Answer } | { id: number; start: number; end: number }

export function header(id: number, kind: keyof typeof KINDS, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(9)
  bytes.writeUInt32LE(length, 0)
  bytes.writeUInt32LE(id, 4)
  bytes.writeUInt8(KINDS[kind], 8)
  return bytes
}
