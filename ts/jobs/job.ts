// One background job: its command, its status, and the polls that wait for it.

import { TextEncoder } from 'node:util'
import type { Handle, Terminal } from '../../index.js'
import type { JobPoll } from '../../types/jobs.js'
import type { CommandHandle } from '../handle/handle.ts'
import { isSurvivors, messageOf } from '../protocol/errors.ts'
import { noop } from '../support/async.ts'
import { PseudoTerminal } from '../terminal/terminal.ts'
import { search } from '../wait/search.ts'
import { Wait } from '../wait/wait.ts'
import { Notices } from './notices.ts'
import { JobOutput, type Output } from './output.ts'
import { observe, wakeAt, type Observation, type WakeOn } from './wake.ts'

const MAX_ERROR_BYTES = 512

export interface CheckedWait {
  waitMs: number
  until: string | RegExp | undefined
  wakeOn: WakeOn
  signal: AbortSignal | undefined
}

/** What a poll's wait has found out. */
export type Findings = Observation & Pick<JobPoll, 'match'>

export class Job {
  readonly owner: string
  readonly handle: CommandHandle
  readonly startedAt = Date.now()
  /** Resolves once the status is final. */
  readonly finished: Promise<void>
  status: JobPoll['status'] = 'running'
  /** How many calls to `stop` wait. The final result is theirs, rather than a poll's. */
  stops = 0
  readonly #maxPollBytes: number
  readonly #output: JobOutput
  readonly #notices: Notices
  readonly #waits = new Set<Wait>()
  #error: string | undefined
  #compacted: Output | undefined
  /** Set once `get` has handed the command out. */
  #lent: Promise<Handle | Terminal> | undefined

  constructor(owner: string, handle: CommandHandle, maxPollBytes: number) {
    this.owner = owner
    this.handle = handle
    this.#maxPollBytes = maxPollBytes
    this.#output = new JobOutput(handle)
    this.#notices = new Notices(handle)
    this.finished = this.#watch()
  }

  async #watch(): Promise<void> {
    const { handle } = this
    // A released tree is no longer the job's, once its root has exited.
    const release = new AbortController()
    const stopWatching = handle.watch(() => handle.released && handle.settled && release.abort())
    // This keeps the host alive until the tree is gone, or until KILL has failed to end it.
    await handle.proof.wait(release.signal).catch(noop)
    if (handle.proof.given) await handle.client.await(handle.closed)
    else if (handle.released) await Promise.allSettled([handle.release(), handle.ask({ type: 'flush' })])
    else await handle.closed
    stopWatching()
    await this.#notices.refresh()
    const failure = await handle.done.then(
      () => handle.proof.failure,
      // A root that outlasted KILL has exited since, and the job has an ordinary result.
      (error: unknown) => (isSurvivors(error) ? handle.proof.failure : error),
    )
    if (failure !== undefined) this.#error = clip(messageOf(failure))
    const stopped = handle.aborted || handle.endedBy === 'terminate'
    this.status = failure !== undefined ? 'failed' : stopped ? 'stopped' : 'exited'
    for (const wait of this.#waits) wait.end()
  }

  /** Ends the tree, and waits for the proof. A job that had already failed keeps that result. */
  async stop(): Promise<void> {
    if (this.status !== 'running') return
    this.handle.terminate()
    await this.handle.waitForExit()
    await this.handle.client.await(this.finished)
  }

  /** The command, for a caller who wants to watch or steer it. */
  lend(): Promise<Handle | Terminal> {
    const { handle } = this
    return (this.#lent ??= handle.hasTerminal
      ? handle.started.catch(noop).then(() => new PseudoTerminal(handle))
      : Promise.resolve(handle))
  }

  /** Waits for the job's end, or for whatever else the poll has asked for. */
  async wait({ waitMs, until, wakeOn, signal }: CheckedWait): Promise<Findings> {
    const { handle } = this
    const wait = new Wait(this.status === 'running' ? waitMs : 0, signal)
    this.#waits.add(wait)
    wakeAt(wakeOn, handle, wait)
    const readers = Object.values(handle.collected)
    const { match } =
      (await (until === undefined
        ? wait.ended
        : search({ pattern: until, readers, fromStart: false, raw: true }, wait))) ?? {}
    wait.end()
    this.#waits.delete(wait)
    const [observation] = await Promise.all([observe(wakeOn, handle), this.#notices.refresh()])
    return { ...observation, ...(match && { match }) }
  }

  /** The job's state, and the output since the last call. */
  take(findings: Findings = { inputWaiting: false }, maxBytes = this.#maxPollBytes): JobPoll {
    const { outcome, endedBy, timedOut } = this.handle
    return {
      status: this.status,
      exitCode: outcome?.exitCode ?? null,
      signal: outcome?.signal ?? null,
      endedBy,
      ...(this.#compacted ?? this.#output.take(maxBytes)),
      ...findings,
      matched: findings.match !== undefined,
      timedOut,
      ...this.#notices.take(),
      spillPaths: this.#output.spillPaths,
      ...(this.#error !== undefined && { error: this.#error }),
    }
  }

  /** Frees all of a finished job's output but its last poll, unless somebody else may be reading it. */
  compact(): void {
    if (this.#lent) return
    this.#compacted ??= this.#output.take(this.#maxPollBytes)
    this.handle.freeOutput()
  }
}

function clip(message: string): string {
  const { read } = new TextEncoder().encodeInto(message, new Uint8Array(MAX_ERROR_BYTES))
  return message.slice(0, read)
}
