// One background job: its command, its place in the output, and its result.

import { TextEncoder } from 'node:util'
import type { JobPoll } from '../../types/jobs.js'
import { deferred, noop, onAbort } from '../async.ts'
import type { CommandHandle } from '../command/handle.ts'
import type { Tap } from '../command/reader.ts'
import { isSurvivors, messageOf } from '../errors.ts'
import { startTimer } from '../timers.ts'
import { Matcher } from './matcher.ts'

const STREAMS = ['stdout', 'stderr'] as const
const MAX_ERROR_BYTES = 512

type Output = Pick<JobPoll, 'stdout' | 'stderr' | 'truncated'>

export class Job {
  readonly owner: string
  readonly handle: CommandHandle
  /** Resolves once the status is final. */
  readonly finished: Promise<void>
  status: JobPoll['status'] = 'running'
  /** How many calls to `stop` wait. The final result is theirs, rather than a poll's. */
  stops = 0
  readonly #maxPollBytes: number
  readonly #polled = { stdout: 0, stderr: 0 }
  readonly #waits = new Set<() => void>()
  #error: string | undefined
  #compacted: Output | undefined

  constructor(owner: string, handle: CommandHandle, maxPollBytes: number) {
    this.owner = owner
    this.handle = handle
    this.#maxPollBytes = maxPollBytes
    this.finished = this.#watch()
  }

  async #watch(): Promise<void> {
    const { handle } = this
    // This keeps the host alive until the tree is gone, or until KILL has failed to end it.
    await handle.proof.wait().catch(noop)
    await (handle.proof.given ? handle.session.await(handle.closed) : handle.closed)
    const failure = await handle.done.then(
      () => handle.proof.failure,
      // A root that outlasted KILL has exited since, and the job has an ordinary result.
      (error: unknown) => (isSurvivors(error) ? handle.proof.failure : error),
    )
    if (failure !== undefined) this.#error = clip(messageOf(failure))
    const stopped = handle.aborted || (handle.terminating && !handle.timedOut)
    this.status = failure !== undefined ? 'failed' : stopped ? 'stopped' : 'exited'
    for (const wake of this.#waits) wake()
  }

  /** Ends the tree, and waits for the proof. A job that had already failed keeps that result. */
  async stop(): Promise<void> {
    if (this.status !== 'running') return
    await this.handle[Symbol.asyncDispose]()
    await this.handle.session.await(this.finished)
  }

  /** Waits for the job's end, for `until` or for `signal`, and says whether `until` was seen. */
  async wait(
    waitMs: number,
    until: string | RegExp | undefined,
    signal: AbortSignal | undefined,
  ): Promise<boolean> {
    const woken = deferred()
    let matched = false
    const taps = STREAMS.flatMap((stream) => {
      const reader = this.handle.collected[stream]
      if (reader === undefined || until === undefined) return []
      const matcher = new Matcher(until)
      const tap: Tap = (bytes, offset) => {
        if ((matched ||= matcher.push(bytes, offset))) woken.resolve()
      }
      return [{ reader, tap }]
    })
    if (waitMs > 0 && this.status === 'running' && !signal?.aborted) {
      const cancelTimer = startTimer(waitMs, woken.resolve, { ref: true })
      const stops = [onAbort(signal, woken.resolve), ...taps.map(({ reader, tap }) => reader.tap(tap))]
      this.#waits.add(woken.resolve)
      await woken.promise
      this.#waits.delete(woken.resolve)
      cancelTimer()
      for (const stop of stops) stop()
    }
    for (const { reader, tap } of taps) if (!matched) reader.replay(tap)
    return matched
  }

  /** The job's state, and the output since the last call. */
  take(matched: boolean): JobPoll {
    const { outcome, timedOut, collected } = this.handle
    const poll: JobPoll = {
      status: this.status,
      exitCode: outcome?.exitCode ?? null,
      signal: outcome?.signal ?? null,
      ...(this.#compacted ?? this.#takeOutput()),
      matched,
      timedOut,
      spillPaths: {},
    }
    for (const stream of STREAMS) {
      const path = collected[stream]?.native.snapshot({ bytes: 0 }).spillPath
      if (path !== undefined) poll.spillPaths[stream] = path
    }
    if (this.#error !== undefined) poll.error = this.#error
    return poll
  }

  /** Frees all of a finished job's output but its last poll. */
  compact(): void {
    this.#compacted ??= this.#takeOutput()
    for (const reader of Object.values(this.handle.collected)) reader.native.settle(true)
  }

  /** Each stream has half of the cap, and whatever the other leaves of its own half. */
  #takeOutput(): Output {
    const output = { stdout: '', stderr: '', truncated: false }
    const errors = this.handle.collected.stderr?.native.snapshot({ bytes: 0 }).totalBytes ?? 0
    let reserved = Math.min(errors - this.#polled.stderr, this.#maxPollBytes >> 1)
    for (const stream of STREAMS) {
      const excerpt = this.handle.collected[stream]?.native.snapshot({
        bytes: this.#maxPollBytes - reserved,
        consume: true,
      })
      if (excerpt === undefined) continue
      reserved = excerpt.end - this.#polled[stream] - excerpt.omittedBytes
      this.#polled[stream] = excerpt.end
      output[stream] = excerpt.text
      output.truncated ||= excerpt.omittedBytes > 0
    }
    return output
  }
}

function clip(message: string): string {
  const { read } = new TextEncoder().encodeInto(message, new Uint8Array(MAX_ERROR_BYTES))
  return message.slice(0, read)
}
