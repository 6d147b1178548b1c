// What E2B's API says about a sandbox. Unlike a request to the sandbox itself, asking never wakes it.

import type { E2bSandbox } from '../../../types/remote.js'
import { pause } from '../../support/timers.ts'
import { nameOf } from './stream.ts'

/** How many times in a row a sandbox must be missing before it counts as gone, and the time between two checks. */
const GONE_CHECKS = 4
const GONE_INTERVAL_MS = 1000

export class SandboxStatus {
  readonly #sandbox: E2bSandbox
  readonly #options: { requestTimeoutMs: number }
  #state: Promise<string | undefined> | undefined
  #gone: Promise<boolean> | undefined

  constructor(sandbox: E2bSandbox, leaseMs: number) {
    this.#sandbox = sandbox
    // A heartbeat may be waiting for the answer, so a slow API must not use up the lease.
    this.#options = { requestTimeoutMs: Math.min(Math.ceil(leaseMs / 3), 5000) }
  }

  async isPaused(): Promise<boolean> {
    return (await this.#askState()) === 'paused'
  }

  /**
   * Whether the sandbox has been destroyed, and every process in it. No single answer shows that. The
   * API also says 404 when its own store fails, and while a sandbox is still being killed. The proxy
   * also says 502 for a routing fault. So both must say that it is missing, and keep saying so.
   */
  isGone(): Promise<boolean> {
    return (this.#gone ??= this.#staysMissing().then((gone) => {
      if (!gone) this.#gone = undefined
      return gone
    }))
  }

  async #staysMissing(): Promise<boolean> {
    for (let checks = 1; ; checks++) {
      if ((await this.#askState()) !== 'missing') return false
      if (await this.#sandbox.isRunning?.(this.#options).catch(() => true)) return false
      if (checks === GONE_CHECKS) return true
      await pause(GONE_INTERVAL_MS)
    }
  }

  /** The state is `undefined` if the API cannot be reached. Callers that ask together share one request. */
  #askState(): Promise<string | undefined> {
    return (this.#state ??= this.#sandbox
      .getInfo(this.#options)
      .then(
        (info) => (info as { state?: string } | undefined)?.state,
        (error: unknown) => (nameOf(error) === 'SandboxNotFoundError' ? 'missing' : undefined),
      )
      .finally(() => (this.#state = undefined)))
  }
}
