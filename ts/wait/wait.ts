// One wait, which ends when it is woken, when its time runs out, or when its signal aborts.

import { performance } from 'node:perf_hooks'
import { deferred, noop, onAbort } from '../support/async.ts'
import { startTimer } from '../support/timers.ts'

/** The pauses between two looks at something that sends no event. Each is half as long again as the last. */
const FIRST_PAUSE_MS = 10
const LONGEST_PAUSE_MS = 100

export class Wait {
  readonly signal: AbortSignal | undefined
  isOver = false
  readonly #ended = deferred()
  readonly #deadline: number
  readonly #cleanups = new Set<() => void>()

  /** Without `ms`, there is no time limit. */
  constructor(ms: number | undefined, signal: AbortSignal | undefined) {
    this.signal = signal
    this.#deadline = performance.now() + (ms ?? Infinity)
    if (ms === 0 || signal?.aborted) this.end()
    else if (ms !== undefined) this.atEnd(startTimer(ms, this.end, { ref: true }))
    this.atEnd(onAbort(signal, this.end))
  }

  get ended(): Promise<void> {
    return this.#ended.promise
  }

  get remainingMs(): number {
    return Math.max(0, this.#deadline - performance.now())
  }

  /** How long ago its time ran out. */
  get overdueMs(): number {
    return Math.max(0, performance.now() - this.#deadline)
  }

  readonly end = (): void => {
    this.isOver = true
    this.#ended.resolve()
    for (const cleanup of this.#cleanups) cleanup()
    this.#cleanups.clear()
  }

  atEnd(cleanup: () => void): void {
    if (this.isOver) cleanup()
    else this.#cleanups.add(cleanup)
  }

  /** Calls `look` again and again, until it finds something or the wait is over. */
  async lookFor<T>(look: () => Promise<T | undefined>): Promise<T | undefined> {
    for (let ms = FIRST_PAUSE_MS; !this.isOver; ms = Math.min(ms * 1.5, LONGEST_PAUSE_MS)) {
      const found = await this.unlessOver(look())
      if (found !== undefined) return found
      let cancel = noop
      await this.unlessOver(
        new Promise<void>((resolve) => (cancel = startTimer(ms, resolve, { ref: false }))),
      )
      cancel()
    }
    return undefined
  }

  /** Unlike a race with `ended`, this leaves nothing behind that would add up over a long wait. */
  unlessOver<T>(promise: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => resolve(undefined)
      this.atEnd(giveUp)
      void promise.then(resolve, reject).finally(() => this.#cleanups.delete(giveUp))
    })
  }
}
