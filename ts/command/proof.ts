// The proof that a tree is gone, and those who wait for it.

import type { EngineClient } from '../engine/client.ts'
import { deferred, onAbort, type Deferred } from '../support/async.ts'

export class Proof {
  given = false
  /** Why there is no proof. A later termination may still give one, unless the command has closed. */
  failure: Error | undefined
  /** Set if the keeper has died. The nursery may still give the proof in its place. */
  loss: Error | undefined
  readonly #client: EngineClient
  #waiting: Set<Deferred<boolean>> | undefined
  #final = false

  constructor(client: EngineClient) {
    this.#client = client
  }

  /** True with the proof, and false if `signal` aborts first. */
  async wait(signal?: AbortSignal): Promise<boolean> {
    if (this.given) return true
    if (this.failure) throw this.failure
    if (signal?.aborted) return false
    const waiter = deferred<boolean>()
    const stop = onAbort(signal, () => waiter.resolve(false))
    const waiting = (this.#waiting ??= new Set()).add(waiter)
    try {
      return await this.#client.await(waiter.promise)
    } finally {
      waiting.delete(waiter)
      stop()
    }
  }

  give(): void {
    this.given = true
    this.failure = undefined
    for (const waiter of this.#waiting ?? []) waiter.resolve(true)
  }

  deny(error: Error, final = false): void {
    if (this.given) return
    this.failure = error
    this.#final = final
    for (const waiter of this.#waiting ?? []) waiter.reject(error)
  }

  /** Another termination has begun, which may succeed. */
  retry(): void {
    if (!this.#final) this.failure = undefined
  }
}
