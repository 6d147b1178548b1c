// A command's piped output, and the credit that lets more of it come.

import { PassThrough } from 'node:stream'
import { noop, setImmediate } from '../async.ts'
import type { Command } from './command.ts'

/** Gives the engine back its credit as bytes are consumed, a quarter of the window at a time. */
export class Credit {
  readonly #command: Command
  readonly #fd: number
  #owed = 0
  #scheduled = false

  constructor(command: Command, fd: number) {
    this.#command = command
    this.#fd = fd
  }

  consume(bytes: number): void {
    this.#owed += bytes
    if (this.#scheduled || this.#owed < this.#command.session.window / 4) return
    this.#scheduled = true
    // Through the event loop, or a flood could keep timers and other I/O from their turn.
    setImmediate(() => {
      this.#command.request({ type: 'credit', fd: this.#fd, bytes: this.#owed })
      this.#owed = 0
      this.#scheduled = false
    })
  }
}

export class OutputStream extends PassThrough {
  readonly #command: Command
  readonly #fd: number
  readonly #credit: Credit
  #failure: Error | undefined

  constructor(command: Command, fd: number) {
    super()
    this.#command = command
    this.#fd = fd
    this.#credit = new Credit(command, fd)
  }

  accept(bytes: Buffer): void {
    if (!this.destroyed) this.write(bytes, () => this.#credit.consume(bytes.length))
  }

  /** Ends the stream: cleanly, or once its bytes have been read, with the error that cut it short. */
  finish(failure?: Error): void {
    if (this.writableEnded || this.destroyed) return
    if (failure === undefined) return void this.end()
    this.#failure = failure
    // `done` rejects as well, so an error that nobody listens for need not end the host.
    this.on('error', noop)
    this.#failIfRead()
  }

  override read(size?: number): unknown {
    if (this.#failure) process.nextTick(() => this.#failIfRead())
    return super.read(size)
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    if (!this.writableEnded) this.#command.request({ type: 'closeOutput', fd: this.#fd })
    callback(error)
  }

  #failIfRead(): void {
    if (this.readableLength + this.writableLength === 0) this.destroy(this.#failure)
  }
}
