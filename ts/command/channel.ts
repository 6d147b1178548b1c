// One of a command's extra descriptors, which carries bytes in both directions.

import { Duplex } from 'node:stream'
import { noop } from '../support/async.ts'
import type { Command } from './command.ts'
import { Input } from './input.ts'
import { Credit } from './output.ts'

export class Channel extends Duplex {
  readonly input: Input
  readonly #command: Command
  readonly #fd: number
  readonly #credit: Credit
  /** Bytes that have arrived since the reader last had room. */
  #held = 0
  #isOpen = true
  #hasReader = false

  constructor(command: Command, fd: number) {
    const input = new Input(command, fd)
    super({ ...input.writableMethods(), allowHalfOpen: false })
    this.input = input
    this.#command = command
    this.#fd = fd
    this.#credit = new Credit(command, fd)
    // A command that closes its end must not end the host. The write's callback gets the error.
    this.on('error', noop)
  }

  accept(bytes: Buffer): void {
    if (!this.#isOpen) return
    this.#held += bytes.length
    if (this.push(bytes)) this.#repay()
  }

  /** Ends the reading side: cleanly, or with the error that cut it short. */
  finish(failure?: Error): void {
    if (!this.#isOpen) return
    this.#close()
    if (failure) this.destroy(failure)
    else this.push(null)
  }

  override _read(): void {
    if (!this.#hasReader) this.#command.watch(() => this.#updateHold())
    this.#hasReader = true
    this.#repay()
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    if (this.#isOpen) this.#command.request({ type: 'closeOutput', fd: this.#fd })
    this.#close()
    this.input.end()
    callback(error)
  }

  #close(): void {
    this.#isOpen = false
    this.#updateHold()
  }

  /** Leftovers can still write after `done`, so a stream that is being read keeps the event loop alive. */
  #updateHold(): void {
    const { client, referenced, proof } = this.#command
    client.hold(this, this.#isOpen && referenced && proof.failure === undefined)
  }

  #repay(): void {
    this.#credit.consume(this.#held)
    this.#held = 0
  }
}
