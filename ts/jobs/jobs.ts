// The table of background jobs: ids, owners and limits.

import { types } from 'node:util'
import type * as api from '../../types/jobs.js'
import { allFinished } from '../async.ts'
import { codedError } from '../errors.ts'
import type { Collect } from '../native/types.ts'
import { defaultRuntime, Runtime } from '../runtime.ts'
import * as check from '../spec/check.ts'
import { COMMAND_KEYS, checkCommand, type CheckedSpec } from '../spec/command.ts'
import { spill } from '../spec/stdio.ts'
import { onTerminal } from '../terminal.ts'
import { nextTurn } from '../timers.ts'
import { Job } from './job.ts'

const JOB_KEYS = [...COMMAND_KEYS, 'stdin', 'terminal', 'spill'] as const

/** The tail of each stream that `until` can still find after the fact. */
const SEARCHABLE_BYTES = 512 << 10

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
    this.#maxPollBytes =
      check.optional(check.integer(1, 128 << 20), given.maxPollBytes, 'maxPollBytes') ?? 6000
  }

  start(owner: string, spec: api.JobSpec): string {
    const running = this.list(owner).filter(({ status }) => status === 'running')
    const checked = this.#check(spec)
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
    const given = check.fields(wait, 'wait', ['waitMs', 'until', 'signal'])
    const waitMs = check.optional(check.delay, given.waitMs, 'waitMs') ?? 0
    const until = check.optional(pattern, given.until, 'until')
    const signal = check.optional(check.abortSignal, given.signal, 'signal')
    const job = this.#find(owner, id)
    const matched = await job.wait(waitMs, until, signal)
    if (job.status !== 'running' && job.stops > 0) throw unknownJob()
    return this.#take(owner, id, matched)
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
      return this.#take(owner, id, false)
    } finally {
      job.stops--
    }
  }

  list(owner: string): ReturnType<api.Jobs['list']> {
    return this.#owned(check.text(owner, 'owner')).map(([id, { handle, status }]) => ({
      id,
      argv: [...handle.argv],
      ...(handle.tag !== undefined && { tag: handle.tag }),
      status,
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

  #check(spec: unknown): CheckedSpec {
    const given = check.fields(spec, 'spec', JOB_KEYS)
    const checked = checkCommand(given)
    const collect: Collect = {
      type: 'collect',
      headBytes: this.#maxPollBytes,
      maxBytes: Math.max(this.#maxPollBytes, SEARCHABLE_BYTES),
      // From the point at which a poll could have to drop something.
      spill: spill(given.spill, 'spill', this.#maxPollBytes >> 1),
    }
    const piped = check.optional(check.flag, given.stdin, 'stdin')
    checked.spec.stdio = [{ type: piped ? 'input' : 'ignore' }, collect, collect]
    if (check.optional(check.flag, given.terminal, 'terminal')) onTerminal(checked, collect)
    return checked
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
  #take(owner: string, id: string, matched: boolean): api.JobPoll {
    const poll = this.#find(owner, id).take(matched)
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

function pattern(value: unknown, name: string): string | RegExp {
  if (types.isRegExp(value) || (typeof value === 'string' && value !== '')) return value
  throw check.invalid(`${name} must be a RegExp, or a string that is not empty`)
}

/** The same for another owner's id as for one that never was. */
function unknownJob(): Error {
  return codedError('UNKNOWN_JOB', 'this owner has no such job, or its final result has been handed out')
}
