// Timers that a test's fake timers cannot stop, even if they were on when this package was loaded.
//
// Fake timers replace the globals, the exports of `node:timers` and `node:timers/promises`, and
// `scheduler.wait` on the scheduler object. The methods on the scheduler's prototype stay real.

import { scheduler } from 'node:timers/promises'
import { mainGlobal } from './thread.ts'

const prototype = Object.getPrototypeOf(scheduler) as Partial<typeof scheduler>
// Under Bun, the scheduler can be a plain object.
const wait = (prototype.wait ?? scheduler.wait).bind(scheduler) as (
  ms: number,
  options: { ref: boolean; signal?: AbortSignal },
) => Promise<void>

/** Resolves when a `setImmediate` callback would run: after the event loop has next polled for I/O. */
export const nextTurn: () => Promise<void> = (prototype.yield ?? scheduler.yield).bind(scheduler)

/** `process.nextTick` as Node's own code sees it. Jest gives each test file a copy of `process`, and fakes that one. */
export function nextTick<Args extends unknown[]>(callback: (...args: Args) => void, ...args: Args): void {
  mainGlobal.process.nextTick(callback, ...args)
}

/** Calls `onTime` after `ms`, and returns a function that cancels it. With `ref`, the host waits for it. */
export function startTimer(ms: number, onTime: () => void, { ref }: { ref: boolean }): () => void {
  const controller = new AbortController()
  wait(ms, { ref, signal: controller.signal }).then(onTime, () => {})
  return () => controller.abort(null)
}

/** A pause that does not keep the host alive by itself. */
export function pause(ms: number): Promise<void> {
  return wait(ms, { ref: false })
}

/** Whether `promise` settles within `ms`. */
export function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = startTimer(ms, () => resolve(false), { ref: true })
    const settled = (): void => {
      cancel()
      resolve(true)
    }
    promise.then(settled, settled)
  })
}
