// A command's piped output, and the credit that lets more of it come.

import { PassThrough } from 'node:stream'
import { noop, throwLater } from '../support/async.ts'
import { nextTick, nextTurn } from '../support/timers.ts'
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
    if (this.#scheduled || this.#owed < this.#command.client.window / 4) return
    this.#scheduled = true
    // Through the event loop, or a flood could keep timers and other I/O from their turn.
    void nextTurn().then(() => this.#repay())
  }

  #repay(): void {
    this.#command.request({ type: 'credit', fd: this.#fd, bytes: this.#owed })
    this.#owed = 0
    this.#scheduled = false
  }
}

/** The methods that can change whether a stream has a reader. The others, such as `pipe`, call these. */
const READER_METHODS = [
  'on',
  'addListener',
  'prependListener',
  'off',
  'removeListener',
  'removeAllListeners',
  'pause',
  'resume',
] as const

export class OutputStream extends PassThrough {
  /** Until the stream first gets a reader, it keeps only its newest bytes and never holds the command back. */
  dropsUnwanted = false
  readonly #command: Command
  readonly #fd: number
  readonly #credit: Credit
  #failure: Error | undefined
  #watchesReaders = false

  constructor(command: Command, fd: number) {
    super()
    this.#command = command
    this.#fd = fd
    this.#credit = new Credit(command, fd)
  }

  accept(bytes: Buffer): void {
    if (this.#isOpen) this.write(bytes, () => this.#credit.consume(bytes.length))
    if (!this.dropsUnwanted || this.readableFlowing !== null) return
    while (this.writableLength > this.#command.client.window / 2 && this.read() !== null);
  }

  /** Ends the stream: cleanly, or once its bytes have been read, with the error that cut it short. */
  finish(failure?: Error): void {
    if (!this.#isOpen) return
    this.#command.client.hold(this, false)
    if (failure === undefined) return void this.end()
    this.#failure = failure
    // `done` rejects as well, so an error that nobody listens for need not end the host.
    this.on('error', noop)
    this.#failIfRead()
  }

  /**
   * Keeps the event loop alive for as long as somebody reads this stream. Until `done`, the command
   * does that itself. After it, leftovers can still write.
   */
  holdWhileRead(): void {
    this.#updateHold()
    if (this.#watchesReaders || !this.#isOpen) return
    this.#watchesReaders = true
    // Streams do not always emit `removeListener`, so the methods themselves are watched.
    for (const name of READER_METHODS) {
      const method = this[name] as (...args: unknown[]) => this
      const value = (...args: unknown[]): this => {
        method.apply(this, args)
        this.#updateHold()
        return this
      }
      Object.defineProperty(this, name, { value, writable: true, configurable: true })
    }
  }

  /** An exception that passed through the stream's own code would leave it stuck in the middle of a write. */
  override emit(name: string | symbol, ...args: unknown[]): boolean {
    try {
      return super.emit(name, ...args)
    } catch (error) {
      if (name === 'error') throw error
      throwLater(error)
      return true
    }
  }

  override read(size?: number): unknown {
    if (this.#failure) nextTick(() => this.#failIfRead())
    return super.read(size)
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    if (!this.writableEnded) this.#command.request({ type: 'closeOutput', fd: this.#fd })
    this.#command.client.hold(this, false)
    callback(error)
  }

  get #isOpen(): boolean {
    return !this.writableEnded && !this.destroyed && this.#failure === undefined
  }

  #updateHold(): void {
    const { client, referenced, proof } = this.#command
    const isHeard = (name: string): boolean => this.listenerCount(name) > 0
    // Listeners do not wait for processes that have outlasted KILL. An `await` on the stream does.
    const isListenedTo = (): boolean =>
      this.readableFlowing === true && proof.failure === undefined && ['data', 'end', 'close'].some(isHeard)
    client.hold(this, this.#isOpen && referenced && (isHeard('readable') || isListenedTo()))
  }

  #failIfRead(): void {
    if (this.readableLength + this.writableLength === 0) this.destroy(this.#failure)
  }
}
