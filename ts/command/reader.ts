// A command's collected output.

import type { OutputRead, OutputReader, OutputSummary } from '../../index.js'
import type { NativeReader } from '../native/types.ts'
import * as check from '../spec/check.ts'
import { deferred, noop, type Deferred } from '../support/async.ts'
import type { Command } from './command.ts'
import { Credit } from './output.ts'

/** Sees raw bytes, and their offset in the stream. If it returns a promise, the stream is held back until then. */
export type Tap = (bytes: Buffer, offset: number) => unknown

/** For a command that never reached the engine. */
const EMPTY: NativeReader = {
  readFrom: () => ({ text: '', nextOffset: 0, lossy: false }),
  snapshot: () => ({ text: '', totalBytes: 0, omittedBytes: 0, end: 0 }),
  moveMark: noop,
  pieces: () => [],
  watch: () => true,
  settle: noop,
}

const offset = check.integer(0)

export class Reader implements OutputReader {
  readonly native: NativeReader
  readonly #command: Command
  readonly #fd: number
  readonly #credit: Credit
  readonly #taps = new Set<Tap>()
  #change: Deferred<void> | undefined
  #failure: Error | undefined
  #isFinished = false
  /** `'cut'` means that reading stopped, or its writers were ended, while the stream was still held. */
  #end: 'whole' | 'cut' | undefined

  constructor(command: Command, fd: number, native: NativeReader | null | undefined) {
    this.native = native ?? EMPTY
    this.#command = command
    this.#fd = fd
    this.#credit = new Credit(command, fd)
  }

  get totalBytes(): number {
    return this.native.snapshot({ bytes: 0 }).totalBytes
  }

  get ended(): boolean {
    return this.#end === 'whole'
  }

  get spillPath(): string | undefined {
    return this.native.snapshot({ bytes: 0 }).spillPath
  }

  readFrom(byte: number): OutputRead {
    return this.native.readFrom(offset(byte, 'byte'))
  }

  snapshot(): OutputSummary & { text: string } {
    const { end: _, ...snapshot } = this.native.snapshot({ fromStart: true })
    return { ...snapshot, ended: this.ended }
  }

  async *follow(byte = 0): AsyncGenerator<OutputRead> {
    for (let next = offset(byte, 'byte'); ;) {
      // Asked for before the read, so that no change can fall between the two. The collector knows of its end
      // first, but only `finish` says whether that was whole.
      const ended = this.native.watch() && this.#isFinished
      const read = this.native.readFrom(next)
      next = Math.max(next, read.nextOffset)
      if (read.text !== '' || read.lossy) yield read
      else if (!ended) await this.#command.client.await(this.nextChange())
      if (ended && this.#failure) throw this.#failure
      if (ended) return
    }
  }

  /** Resolves at the change that `native.watch()` has asked to hear of. */
  nextChange(): Promise<void> {
    return (this.#change ??= deferred()).promise
  }

  /** Has `tap` see the bytes that the engine forwards, as it does under `tee`. */
  listen(tap: Tap): void {
    this.#taps.add(tap)
  }

  /**
   * Has `tap` see what `replay` shows, and then every later byte, however fast they
   * come. It may see some twice. Returns the way to stop.
   */
  tap(tap: Tap, fromStart: boolean): () => void {
    const from = this.replay(tap, fromStart)
    if (this.#taps.add(tap).size === 1) this.#command.request({ type: 'tee', fd: this.#fd, from })
    return () => {
      this.#taps.delete(tap)
      if (this.#taps.size === 0) this.#command.request({ type: 'tee', fd: this.#fd, from: undefined })
    }
  }

  /** Has `tap` see what is in memory, from the start or since the mark, and returns the offset after it. */
  replay(tap: Tap, fromStart: boolean): number {
    let end = 0
    for (const piece of this.native.pieces(fromStart)) {
      tap(piece.bytes, piece.offset)
      end = Math.max(end, piece.offset + piece.bytes.length)
    }
    return end
  }

  accept(bytes: Buffer, at: number): void {
    const delays = [...this.#taps].map((tap) => tap(bytes, at)).filter((result) => result instanceof Promise)
    if (delays.length === 0) this.#credit.consume(bytes.length)
    else void Promise.all(delays).then(() => this.#credit.consume(bytes.length))
  }

  notify(): void {
    this.#change?.resolve()
    this.#change = undefined
  }

  noteCut(): void {
    this.#end ??= 'cut'
  }

  /** `failure` is the error that kept the rest of the stream from being read. */
  finish(failure?: Error): void {
    this.#isFinished = true
    this.#failure ??= failure
    this.#end ??= failure ? 'cut' : 'whole'
    this.native.settle(false)
    this.notify()
  }
}
