// Makes a link's requests to its sandbox. It repeats them, and wakes a paused sandbox only for a caller who waits.

import { messageOf } from '../../protocol/errors.ts'
import { deferred } from '../../support/async.ts'
import { pause } from '../../support/timers.ts'
import type { SandboxStatus } from './status.ts'
import { nameOf } from './stream.ts'

/** What the requests need from their link. */
export interface Owner {
  readonly leaseMs: number
  readonly ending: AbortSignal
  /** Whether a caller is waiting for the far side. */
  isBusy(): boolean
  /** Whether ending the link would lose nothing. */
  isUnused(): boolean
  cut(reason: string): void
}

export class Requests {
  lastError: unknown
  readonly #owner: Owner
  readonly #status: SandboxStatus
  readonly #onBusy = new Set<() => void>()
  #seenPaused = false

  constructor(owner: Owner, status: SandboxStatus) {
    this.#owner = owner
    this.#status = status
  }

  /** What has gone wrong lately, for the error that ends the link. */
  get troubles(): (string | false)[] {
    return [
      this.#seenPaused && 'the sandbox is paused',
      this.lastError !== undefined && `last error: ${messageOf(this.lastError)}`,
    ]
  }

  /** Says that a caller may have begun to wait, so that no request should be held back any longer. */
  noteDemand(): void {
    if (this.#owner.isBusy()) for (const interrupt of this.#onBusy) interrupt()
  }

  /** Tries until it works, or until the link has ended, as it will when the lease runs out. */
  async persist<T>(attempt: () => Promise<T>): Promise<T | undefined> {
    const { ending, leaseMs, isBusy, cut } = this.#owner
    for (let ms = 20; !ending.aborted; ms = Math.min(2 * ms, 1000, leaseMs / 8)) {
      if (!isBusy() && !(await this.#mayContactSandbox())) {
        await this.#unlessBusy(pause(ms))
        continue
      }
      try {
        return await attempt()
      } catch (error) {
        if (ending.aborted) break
        this.lastError = error
        if (nameOf(error) === 'NotFoundError') cut("the far side's process has exited")
        else if (nameOf(error) === 'AuthenticationError') cut('the sandbox has refused the credentials')
        else if (await this.#status.isGone()) cut('the sandbox is gone')
      }
      await pause(ms)
    }
    return undefined
  }

  /** Any request wakes a paused sandbox that resumes automatically, so an idle link asks the API first. */
  async #mayContactSandbox(): Promise<boolean> {
    const paused = await this.#unlessBusy(this.#status.isPaused())
    if (paused && this.#owner.isUnused()) this.#owner.cut('the sandbox is paused')
    this.#seenPaused = paused === true
    return !paused && !this.#owner.ending.aborted
  }

  /** Waits for `promise`, but gives `undefined` as soon as a caller starts to wait for the far side. */
  async #unlessBusy<T>(promise: Promise<T>): Promise<T | undefined> {
    const result = deferred<T | undefined>()
    const interrupt = (): void => result.resolve(undefined)
    this.#onBusy.add(interrupt)
    this.noteDemand()
    void promise.then(result.resolve)
    return result.promise.finally(() => this.#onBusy.delete(interrupt))
  }
}
