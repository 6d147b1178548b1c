// Carries the host's frames to the far side's stdin. The far side drops repeats and restores their order.

import type { E2bSandbox } from '../../../types/remote.js'
import { async, timers } from '../../core.ts'

type Commands = E2bSandbox['commands']
type SdkInput = ReturnType<NonNullable<Commands['streamInput']>>

const MAX_REQUESTS = 8

/**
 * An input stream confirms nothing until it is closed, so what it carries must be kept until then.
 * It is closed at this age or size, which also bounds the time before a loss is noticed.
 */
const STREAM_MS = 250
const STREAM_BYTES = 1 << 20

/** What the sender needs from its connection. */
export interface Route {
  readonly commands: Commands
  readonly leaseMs: number
  pid(): number
  /** Whether a caller is waiting for the far side, so that more frames are likely to follow. */
  isBusy(): boolean
  /** Repeats `attempt` until it works or the link ends. */
  persist(attempt: () => Promise<void>): Promise<unknown>
  /** Called when the far side has taken some frames. */
  onDelivered(): void
}

interface OpenStream {
  input: SdkInput
  carried: Buffer[]
  size: number
  /** Resolving it closes the stream. */
  full: async.Deferred<void>
}

export class Sender {
  readonly #route: Route
  readonly #unsent: Buffer[] = []
  #requests = 0
  #stream: OpenStream | undefined
  /** After one stream has failed, single requests are used. Some proxies cannot carry a stream at all. */
  #streamFailed = false

  constructor(route: Route) {
    this.#route = route
  }

  /** Frames that are sent in one turn of the event loop travel together. */
  send(bytes: Buffer): void {
    if (this.#unsent.push(bytes) === 1) void Promise.resolve().then(() => this.#flush())
  }

  /** Drops what has not left yet. */
  close(): void {
    this.#unsent.length = 0
    this.#stream?.full.resolve()
  }

  #flush(): void {
    if (this.#unsent.length === 0 || (this.#stream === undefined && this.#requests === MAX_REQUESTS)) return
    const bytes = Buffer.concat(this.#unsent.splice(0))
    const stream = this.#stream ?? this.#openStream()
    if (stream === undefined) return void this.#count(this.#sendAlone(bytes))
    stream.carried.push(bytes)
    // A stream that has failed says so again when it is closed.
    stream.input.send(bytes).catch(() => stream.full.resolve())
    if ((stream.size += bytes.length) >= STREAM_BYTES) stream.full.resolve()
  }

  #openStream(): OpenStream | undefined {
    const { commands, pid, isBusy } = this.#route
    if (this.#streamFailed || commands.streamInput === undefined || !isBusy()) return undefined
    const controller = new AbortController()
    const input = commands.streamInput(pid(), { timeoutMs: 0, signal: controller.signal })
    this.#stream = { input, carried: [], size: 0, full: async.deferred() }
    void this.#count(this.#finishStream(this.#stream, controller))
    return this.#stream
  }

  async #finishStream(stream: OpenStream, controller: AbortController): Promise<void> {
    await timers.settlesWithin(stream.full.promise, STREAM_MS)
    this.#stream = undefined
    const cancelTimer = timers.startTimer(this.#timeoutFor(stream.size), () => controller.abort(), {
      ref: false,
    })
    try {
      await stream.input.close().finally(cancelTimer)
      this.#route.onDelivered()
    } catch {
      this.#streamFailed = true
      await this.#sendAlone(Buffer.concat(stream.carried))
    }
  }

  async #sendAlone(bytes: Buffer): Promise<void> {
    const { commands, pid, persist, onDelivered } = this.#route
    await persist(async () => {
      await commands.sendStdin(pid(), bytes, { requestTimeoutMs: this.#timeoutFor(bytes.length) })
      onDelivered()
    })
  }

  /** Short enough to try again within the lease, while allowing for a link of 100 kB a second. */
  #timeoutFor(size: number): number {
    return Math.ceil(this.#route.leaseMs / 3 + size / 100)
  }

  async #count(request: Promise<void>): Promise<void> {
    this.#requests++
    await request
    this.#requests--
    this.#flush()
  }
}
