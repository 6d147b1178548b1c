// A command's stdin, or the writing side of an extra descriptor.

import { Writable, type WritableOptions } from 'node:stream'
import { codedError, fromFailure } from '../protocol/errors.ts'
import type { Failure } from '../protocol/wire.ts'
import { noop } from '../support/async.ts'
import { Queue } from '../support/queue.ts'
import { nextTick } from '../support/timers.ts'
import type { Command } from './command.ts'

const PIECE_BYTES = 256 << 10
/** On a link, other commands take their turns between the pieces. */
const LINK_PIECE_BYTES = 64 << 10
const WINDOW_BYTES = 1 << 20

type Callback = (error?: Error) => void

type Owner = Pick<Command, 'client' | 'id' | 'request'>

type OmitThis<Methods> = { [Name in keyof Methods]: OmitThisParameter<Methods[Name]> }

interface Piece {
  bytes: Uint8Array
  /** Only on the last piece of a write. */
  callback: Callback | undefined
}

/** Feeds writes to the engine, a window at a time. */
export class Input {
  readonly #command: Owner
  readonly #fd: number
  /** The first `#sent` of these are with the engine. */
  readonly #pieces = new Queue<Piece>()
  #sent = 0
  #sentBytes = 0
  #ending = false
  #error: Error | undefined

  constructor(command: Owner, fd = 0) {
    this.#command = command
    this.#fd = fd
  }

  write(bytes: Uint8Array, callback: Callback): void {
    if (this.#error || this.#ending) return nextTick(callback, this.#error ?? closedError())
    const pieceBytes = this.#command.client.link ? LINK_PIECE_BYTES : PIECE_BYTES
    let start = 0
    do {
      const end = start + pieceBytes
      this.#pieces.push({
        bytes: bytes.subarray(start, end),
        callback: end >= bytes.length ? callback : undefined,
      })
      start = end
    } while (start < bytes.length)
    this.#send()
  }

  /** `write`, as a promise that holds the event loop. */
  put(bytes: Uint8Array): Promise<void> {
    return this.#command.client.await(
      new Promise((resolve, reject) => this.write(bytes, (error) => (error ? reject(error) : resolve()))),
    )
  }

  /** Closes it, after what has been written. */
  end(): void {
    this.#ending = true
    this.#send()
  }

  onWritten(failure: Failure | null): void {
    if (failure) return this.fail(fromFailure(failure))
    const piece = this.#pieces.shift()
    if (piece === undefined) return
    this.#sent--
    this.#sentBytes -= piece.bytes.length
    this.#send()
    piece.callback?.()
  }

  /** Fails the writes that wait, and all later ones. */
  fail(error?: Error): void {
    if (this.#error || (error === undefined && this.#ending && this.#pieces.length === 0)) return
    this.#error = error ?? closedError()
    for (const { callback } of this.#pieces.takeAll()) if (callback) nextTick(callback, this.#error)
  }

  /** What a stream needs in order to write here. */
  writableMethods(): OmitThis<Required<Pick<WritableOptions, 'writev' | 'final'>>> {
    return {
      writev: (chunks, callback) => {
        this.write(
          chunks.length === 1 ? chunks[0]?.chunk : Buffer.concat(chunks.map(({ chunk }) => chunk)),
          callback,
        )
      },
      final: (callback) => {
        this.end()
        callback()
      },
    }
  }

  toStream(): Writable {
    const stream = new Writable({
      ...this.writableMethods(),
      destroy: (error, callback) => {
        this.end()
        callback(error)
      },
    })
    // A command that closes its stdin must not end the host. The write's callback gets the error.
    return stream.on('error', noop)
  }

  #send(): void {
    if (this.#error) return
    const { client, id } = this.#command
    for (let piece; this.#sentBytes < WINDOW_BYTES && (piece = this.#pieces.at(this.#sent)); this.#sent++) {
      this.#sentBytes += piece.bytes.length
      client.native.write(id, this.#fd, piece.bytes)
    }
    if (this.#ending && this.#sent === this.#pieces.length)
      this.#command.request({ type: 'endInput', fd: this.#fd })
  }
}

function closedError(): Error {
  return codedError('EPIPE', 'cannot write: the command has exited, or its input is closed')
}
