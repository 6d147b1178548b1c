// Small pieces for waiting.

import timers from 'node:timers'

/** Taken at import, so that a test's fake timers cannot stop ours. */
export const { setTimeout, clearTimeout, setImmediate } = timers

export interface Deferred<T> {
  promise: Promise<T>
  resolve(value: T): void
  reject(error: unknown): void
}

export function noop(): void {}

/** A promise whose rejection is never reported as unhandled. */
export function deferred<T = void>(): Deferred<T> {
  let settle!: Omit<Deferred<T>, 'promise'>
  const promise = new Promise<T>((resolve, reject) => (settle = { resolve, reject }))
  promise.catch(noop)
  return { promise, resolve: settle.resolve, reject: settle.reject }
}

/** Whether `promise` settles within `ms`. */
export function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false)
    const settled = (): void => {
      clearTimeout(timer)
      resolve(true)
    }
    promise.then(settled, settled)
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
