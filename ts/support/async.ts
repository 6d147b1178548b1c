// Small pieces for waiting.

import { AsyncResource } from 'node:async_hooks'
import { nextTick } from './timers.ts'

export interface Deferred<T> {
  readonly promise: Promise<T>
  resolve(value: T): void
  reject(error: unknown): void
}

export function noop(): void {}

/**
 * A promise whose rejection is never reported as unhandled.
 *
 * The promise is only made when it is first asked for. Settling one queues a microtask, and a
 * script that makes `Sync` calls in a loop would keep all of those until the loop ends.
 */
export function deferred<T = void>(): Deferred<T> {
  return new LazyPromise<T>()
}

class LazyPromise<T> implements Deferred<T> {
  #promise: Promise<T> | undefined
  #outcome: PromiseSettledResult<T> | undefined
  #onOutcome: (() => void) | undefined

  get promise(): Promise<T> {
    if (this.#promise) return this.#promise
    this.#promise = new Promise<T>((resolve, reject) => {
      this.#onOutcome = () => {
        if (this.#outcome?.status === 'fulfilled') resolve(this.#outcome.value)
        else if (this.#outcome) reject(this.#outcome.reason)
      }
      this.#onOutcome()
    })
    this.#promise.catch(noop)
    return this.#promise
  }

  // These are arrow functions, so that they can be passed as callbacks.

  readonly resolve = (value: T): void => this.#settle({ status: 'fulfilled', value })

  readonly reject = (reason: unknown): void => this.#settle({ status: 'rejected', reason })

  #settle(outcome: PromiseSettledResult<T>): void {
    if (this.#outcome) return
    this.#outcome = outcome
    this.#onOutcome?.()
  }
}

const NO_CALLER = new AsyncResource('SPAWNKEEP')

/** Runs `work` outside the caller's async context. What it makes can then outlive the caller, and serve others. */
export function outsideCaller<T>(work: () => T): T {
  return NO_CALLER.runInAsyncScope(work)
}

/** Reports an error from a caller's listener as an uncaught exception, without unwinding the current stack. */
export function throwLater(error: unknown): void {
  nextTick(() => {
    throw error
  })
}

/** Waits for all, and then throws the first failure. */
export async function allFinished(promises: Iterable<Promise<unknown>>): Promise<void> {
  const failed = (await Promise.allSettled(promises)).find((result) => result.status === 'rejected')
  if (failed) throw failed.reason
}

const listeners = new WeakMap<AbortSignal, Set<() => void>>()

/**
 * Calls `listener` when `signal` aborts, and returns the way to cancel that. Any number of commands
 * may share a signal, as it only ever gets one listener of ours.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal === undefined) return noop
  const known = listeners.get(signal)
  const set = known ?? new Set<() => void>()
  if (known === undefined) listeners.set(signal, set)
  if (set.size === 0) signal.addEventListener('abort', notify)
  set.add(listener)
  return () => {
    if (set.delete(listener) && set.size === 0) signal.removeEventListener('abort', notify)
  }
}

function notify(this: AbortSignal): void {
  for (const listener of listeners.get(this) ?? []) listener()
}

/** `promise`, unless `signal` aborts first: then its reason. */
export async function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  const aborted = deferred<never>()
  const stop = onAbort(signal, () => aborted.reject(signal?.reason))
  try {
    return await Promise.race([promise, aborted.promise])
  } finally {
    stop()
  }
}
