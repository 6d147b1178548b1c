// Keeps a file server for its owner: it starts one at the first call, and another if that one is lost.

import type { CommandDefaults } from '../../index.js'
import type { Launcher } from '../handle/launcher.ts'
import { AbortError, codedError } from '../protocol/errors.ts'
import { noop, outsideCaller, unlessAborted } from '../support/async.ts'
import { Queue } from '../support/queue.ts'
import { Call } from './call.ts'
import type { Request } from './protocol.ts'
import { Server } from './server.ts'

/** Each call takes a thread and a descriptor of the server's. Streams go at their caller's pace, and do not count. */
const MAX_CALLS = 128

export class Service {
  readonly #runtime: Launcher
  readonly #options: CommandDefaults
  readonly #waiting = new Queue<() => void>()
  #running = 0
  #server: Server | undefined
  #disposal: Promise<void> | undefined

  /** `options` has the runtime's defaults merged in. */
  constructor(runtime: Launcher, options: CommandDefaults) {
    this.#runtime = runtime
    this.#options = options
  }

  /** The server, which is started if there is none. */
  server(): Server {
    if (this.#disposal) throw codedError('DISPOSED', 'the files have been disposed of')
    if (this.#server && !this.#server.failure) return this.#server
    return (this.#server = outsideCaller(() => new Server(this.#runtime, this.#options)))
  }

  /** Makes a call that goes at its caller's pace. */
  open(request: Request, signal: AbortSignal | undefined): Promise<Call> {
    return this.#attempt(request, signal, async (call) => (await call.delivery(), call))
  }

  /** Makes a call that `work` sees to its end, once there is room for it. */
  async inTurn<T>(
    request: Request,
    signal: AbortSignal | undefined,
    work: (call: Call) => Promise<T>,
  ): Promise<T> {
    const turn = new Promise<void>((resolve) =>
      this.#running++ < MAX_CALLS ? resolve() : this.#waiting.push(resolve),
    )
    try {
      // An abort is reported by the attempt.
      await (signal ? unlessAborted(turn, signal).catch(noop) : turn)
      return await this.#attempt(request, signal, work)
    } finally {
      void turn.then(() => (this.#running--, this.#waiting.shift()?.()))
    }
  }

  async appeared(): Promise<string[]> {
    return (await this.#server?.handle.appeared()) ?? []
  }

  dispose(): Promise<void> {
    return (this.#disposal ??= this.#server?.dispose() ?? Promise.resolve())
  }

  /** A server may have died a moment ago, unheard of. A request that never reached it is safe to make again. */
  async #attempt<T>(
    request: Request,
    signal: AbortSignal | undefined,
    work: (call: Call) => Promise<T>,
  ): Promise<T> {
    for (let isFirst = true; ; isFirst = false) {
      if (signal?.aborted) throw new AbortError(signal.reason)
      const call = new Call(this.server(), request, signal)
      try {
        return await work(call)
      } catch (error) {
        if (!isFirst || !call.isUndelivered) throw error
      }
    }
  }
}
