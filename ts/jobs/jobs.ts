// The table of background jobs: ids, owners and limits.

import type { Handle, Terminal } from '../../index.js'
import type * as api from '../../types/jobs.js'
import { codedError } from '../protocol/errors.ts'
import { defaultRuntime, Runtime } from '../runtime/runtime.ts'
import * as check from '../spec/check.ts'
import { allFinished } from '../support/async.ts'
import { nextTurn } from '../support/timers.ts'
import { Job, type Findings } from './job.ts'
import { checkJob } from './spec.ts'
import type { WakeOn } from './wake.ts'

const pollBytes = check.integer(1, 128 << 20)
const wakeEvent = check.oneOf('exit', 'prompt', 'port')

/** How long after a job's start `list` waits for its pid. A start that has stalled must not block the host. */
const START_MS = 1000

/** Of the results that nobody has collected, this many keep their searchable tails, */
const MAX_SEARCHABLE_RESULTS = 16
/** and this many are kept at all: for each owner (or `maxJobs`, if that is more), and for all. */
const MAX_RESULTS_PER_OWNER = 64
const MAX_RESULTS = 1024

export class Jobs implements api.Jobs {
  readonly #runtime: Runtime
  readonly #maxJobs: number
  readonly #maxPollBytes: number
  readonly #jobs = new Map<string, Job>()
  /** Those of `#jobs` that have finished, oldest first. */
  readonly #results = new Map<string, Job>()

  constructor(options: api.JobsOptions = {}) {
    const given = check.fields(options, 'options', ['runtime', 'maxJobs', 'maxPollBytes'])
    const { runtime = defaultRuntime } = given
    if (!(runtime instanceof Runtime)) throw check.invalid('runtime must come from createRuntime')
    this.#runtime = runtime
    this.#maxJobs = check.optional(check.integer(1), given.maxJobs, 'maxJobs') ?? 16
    this.#maxPollBytes = check.optional(pollBytes, given.maxPollBytes, 'maxPollBytes') ?? 6000
  }

  start(owner: string, spec: api.JobSpec): string {
    const running = this.#owned(check.text(owner, 'owner')).filter(([, job]) => job.status === 'running')
    const checked = checkJob(this.#runtime.withDefaults(spec), this.#maxPollBytes)
    if (running.length >= this.#maxJobs) {
      throw codedError(
        'JOB_LIMIT',
        `this owner already has ${this.#maxJobs} running jobs (maxJobs); stop one first`,
      )
    }
    const id = Buffer.from(crypto.getRandomValues(new Uint8Array(16))).toString('hex')
    const job = new Job(owner, this.#runtime.start(checked), this.#maxPollBytes)
    this.#jobs.set(id, job)
    void job.finished.then(() => this.#keepResult(id, job))
    return id
  }

  async poll(owner: string, id: string, wait: api.JobWait = {}): Promise<api.JobPoll> {
    const given = check.fields(wait, 'wait', ['waitMs', 'until', 'wakeOn', 'maxBytes', 'signal'])
    const maxBytes = check.optional(pollBytes, given.maxBytes, 'maxBytes')
    const checked = {
      waitMs: check.optional(check.delay, given.waitMs, 'waitMs') ?? 0,
      until: check.optional(check.pattern, given.until, 'until'),
      wakeOn: check.optional(wakeEvents, given.wakeOn, 'wakeOn') ?? [],
      signal: check.optional(check.abortSignal, given.signal, 'signal'),
    }
    const job = this.#find(owner, id)
    const findings = await job.wait(checked)
    if (job.status !== 'running' && job.stops > 0) throw unknownJob()
    return this.#take(owner, id, findings, maxBytes)
  }

  async get(owner: string, id: string): Promise<Handle | Terminal> {
    return this.#find(owner, id).lend()
  }

  async write(
    owner: string,
    id: string,
    data: string | Uint8Array,
    options: { end?: boolean | undefined } = {},
  ): Promise<void> {
    const bytes = check.bytes(data, 'data')
    const end = check.optional(check.flag, check.fields(options, 'options', ['end']).end, 'options.end')
    const { input } = this.#find(owner, id).handle
    if (input === undefined)
      throw check.invalid('this job takes no input; start it with stdin: true or terminal: true')
    const written = input.put(bytes)
    if (end) input.end()
    await written
  }

  async stop(owner: string, id: string): Promise<api.JobPoll> {
    const job = this.#find(owner, id)
    job.stops++
    try {
      await job.stop()
      return this.#take(owner, id)
    } finally {
      job.stops--
    }
  }

  list(owner: string): api.JobEntry[] {
    return this.#owned(check.text(owner, 'owner')).map(([id, { handle, status, startedAt }]) => ({
      id,
      argv: [...handle.argv],
      ...(handle.tag !== undefined && { tag: handle.tag }),
      status,
      pid: handle.pidWithin(Date.now() - startedAt < START_MS ? START_MS : 0),
      startedAt,
      exitCode: handle.outcome?.exitCode ?? null,
    }))
  }

  async shutdown(owner?: string): Promise<void> {
    const end = async ([id, job]: [string, Job]): Promise<void> => {
      await job.stop()
      // A poll or a stop that was already waiting still gets the result.
      await nextTurn()
      this.#forget(id)
    }
    await allFinished(this.#owned(check.optional(check.text, owner, 'owner')).map(end))
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdown()
  }

  #owned(owner: string | undefined): [string, Job][] {
    return [...this.#jobs].filter(([, job]) => owner === undefined || job.owner === owner)
  }

  #find(owner: string, id: string): Job {
    const job = this.#jobs.get(id)
    if (job?.owner !== check.text(owner, 'owner')) throw unknownJob()
    return job
  }

  /** Looks the job up again, since another call may have taken its final result during a wait. */
  #take(owner: string, id: string, findings?: Findings, maxBytes?: number): api.JobPoll {
    const poll = this.#find(owner, id).take(findings, maxBytes)
    if (poll.status !== 'running') this.#forget(id)
    return poll
  }

  #forget(id: string): void {
    this.#jobs.get(id)?.compact()
    this.#jobs.delete(id)
    this.#results.delete(id)
  }

  #keepResult(id: string, job: Job): void {
    if (!this.#jobs.has(id)) return
    const results = [...this.#results.set(id, job)]
    const owned = results.filter(([, { owner }]) => owner === job.owner)
    results.at(-1 - MAX_SEARCHABLE_RESULTS)?.[1].compact()
    const surplus =
      owned.at(-1 - Math.max(MAX_RESULTS_PER_OWNER, this.#maxJobs)) ??
      results.at(-1 - Math.max(MAX_RESULTS, this.#maxJobs))
    if (surplus) this.#forget(surplus[0])
  }
}

function wakeEvents(value: unknown, name: string): WakeOn {
  return check.texts(value, name).map((event, index) => wakeEvent(event, `${name}[${index}]`))
}

/** The same for another owner's id as for one that never was. */
function unknownJob(): Error {
  return codedError('UNKNOWN_JOB', 'this owner has no such job, or its final result has been handed out')
}
