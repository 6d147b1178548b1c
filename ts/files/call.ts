// One request to a file server, and its answers. Each answer is checked against what was asked.

import type { FileEntry } from '../../index.js'
import { toJson } from '../engine/client.ts'
import { AbortError } from '../protocol/errors.ts'
import { deferred, noop, onAbort, type Deferred } from '../support/async.ts'
import { Queue } from '../support/queue.ts'
import { fileError } from './errors.ts'
import type { Answer, Request } from './protocol.ts'
import { isLast, type Recipient, type Server } from './server.ts'

/** How much of a file may be on its way, in either direction. */
const WINDOW_BYTES = 4 << 20

/** A local read may get this far ahead of a reader that keeps up. With less, the server would wait for its credit. */
const FAST_WINDOW_BYTES = 16 << 20

/** What a piece of data counts for at least, so that a flood of tiny ones is bounded too. */
const PIECE_COST = 256

/** What a directory's entries may take in all, counted as their names and `ENTRY_COST` for each. */
const MAX_LISTING = 128 << 20
const ENTRY_COST = 64

const NOTHING = new Uint8Array()

export class Call implements Recipient {
  readonly entries: FileEntry[] = []
  /** Set if the server had gone before the request could reach it. Another may then be asked. */
  isUndelivered = false
  readonly #server: Server
  readonly #request: Request
  readonly #id: number
  readonly #data = new Queue<Buffer>()
  /** The cost of each frame that the server has not yet stored. */
  readonly #unstored = new Queue<number>()
  #unstoredBytes = 0
  /** How much more data the server may send. */
  #credit = 0
  /** How much has been read since the last credit. */
  #owed = 0
  #window = WINDOW_BYTES
  /** How much more the answers may hold in all. */
  #room: number
  #isDelivered = false
  #isCommitted = false
  #last: Answer | undefined
  #error: Error | undefined
  #change: Deferred<void> | undefined
  #onFailure: (error: Error) => void = noop
  #stopWatchingSignal = noop

  constructor(server: Server, request: Request, signal: AbortSignal | undefined) {
    const { operation } = request
    this.#server = server
    this.#request = request
    this.#id = server.register(this)
    this.#room = operation.type === 'read' ? (operation.length ?? Infinity) : MAX_LISTING
    if (operation.type === 'read') this.#credit = operation.credit = WINDOW_BYTES
    server.send(this.#id, 'message', Buffer.from(toJson(request)), (error) => {
      this.#isDelivered = !error
      this.isUndelivered = (error as NodeJS.ErrnoException | undefined)?.code === 'EPIPE'
      if (this.isUndelivered) void server.abandon()
      this.#notify()
    })
    if (signal) this.#stopWatchingSignal = onAbort(signal, () => this.cancel(new AbortError(signal.reason)))
  }

  /** Resolves once the request has reached the server. */
  async delivery(): Promise<void> {
    while (!this.#isDelivered && !this.#isOver()) await this.#nextChange()
  }

  /** The next piece of the file, or nothing at its end. */
  async read(): Promise<Buffer | undefined> {
    while (this.#data.length === 0 && !this.#isOver()) await this.#nextChange()
    const piece = this.#data.shift()
    this.#owed += piece?.length ?? 0
    if (this.#owed >= this.#window / 4 && !this.#last) this.#grantCredit()
    return piece
  }

  /** Sends more of the file, as the server makes room. `isLent` says that the caller may change the bytes afterwards. */
  async write(bytes: Uint8Array, isLent: boolean): Promise<void> {
    const { frameBytes, handle } = this.#server
    // Waiting until they have been sent saves a copy, which is worth it unless they are few or the way is long.
    const waits = isLent && bytes.length >= frameBytes && !handle.client.link
    let unsent = 0
    for (let start = 0; start < bytes.length; start += frameBytes) {
      while (!this.#isOver() && this.#unstoredBytes >= WINDOW_BYTES) await this.#nextChange()
      const piece = bytes.subarray(start, start + frameBytes)
      const cost = Math.max(piece.length, PIECE_COST)
      this.#unstored.push(cost)
      this.#unstoredBytes += cost
      unsent++
      this.#server.send(this.#id, 'data', isLent && !waits ? Buffer.from(piece) : piece, () => {
        if (--unsent === 0 && waits) this.#notify()
      })
    }
    const isInUse = (): boolean => waits && unsent > 0
    while (isInUse() && !this.#isOver()) await this.#nextChange()
  }

  /** From here on the write cannot be called off, so only the server can say how it has ended. */
  commit(): void {
    if (this.#isOver()) return
    this.#isCommitted = true
    this.#stopWatchingSignal()
    this.#server.send(this.#id, 'commit', NOTHING)
  }

  /** The answer that ends the call, unless that is a failure. */
  async result(): Promise<Answer> {
    while (!this.#isOver()) await this.#nextChange()
    return this.#last as Answer
  }

  /** Waits for something of the caller's own, unless the call fails first. */
  unlessFailed<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#onFailure = reject
      if (this.#error) reject(this.#error)
      promise.then(resolve, reject)
    })
  }

  /** Ends the call, if it is still under way. */
  cancel(error: Error): void {
    if (!this.#last && !this.#error) this.#server.send(this.#id, 'cancel', NOTHING)
    this.fail(error)
  }

  fail(error: Error): void {
    this.#error ??= error
    this.#data.takeAll()
    this.#stopWatchingSignal()
    this.#onFailure(this.#error)
    this.#notify()
  }

  receive(reply: Answer | Buffer): boolean {
    const { type } = this.#request.operation
    this.#notify()
    if (Buffer.isBuffer(reply)) {
      this.#credit -= reply.length
      this.#room -= reply.length
      if (!this.#error) this.#data.push(reply)
      return this.#credit >= 0 && this.#room >= 0
    }
    if (isLast(reply)) this.#last = reply
    switch (reply.type) {
      case 'stored': {
        const cost = this.#unstored.shift()
        this.#unstoredBytes -= cost ?? 0
        return cost !== undefined
      }
      case 'entries':
        for (const entry of reply.entries) this.#room -= entry.name.length + ENTRY_COST
        if (this.#room < 0) this.fail(fileError(this.#request, { code: 'OUTPUT_LIMIT' }))
        else for (const entry of reply.entries) this.entries.push(entry)
        return type === 'readdir'
      case 'failed':
        this.fail(fileError(this.#request, reply))
        return true
      case 'stat':
        return type === 'stat'
      case 'done':
        this.#stopWatchingSignal()
        return type === 'write' ? this.#isCommitted : type !== 'stat'
    }
  }

  #grantCredit(): void {
    const growth = this.#server.handle.client.link
      ? 0
      : Math.min(this.#owed, FAST_WINDOW_BYTES - this.#window)
    const amount = Buffer.alloc(4)
    amount.writeUInt32LE(this.#owed + growth)
    this.#server.send(this.#id, 'credit', amount)
    this.#credit += this.#owed + growth
    this.#window += growth
    this.#owed = 0
  }

  /** Throws if the call has failed. */
  #isOver(): boolean {
    if (this.#error) throw this.#error
    return this.#last !== undefined
  }

  #nextChange(): Promise<void> {
    return this.#server.handle.client.await((this.#change ??= deferred()).promise)
  }

  #notify(): void {
    this.#change?.resolve()
    this.#change = undefined
  }
}
