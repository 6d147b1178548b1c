// What a job's confinement has to tell. Each poll gets only what is new.

import type { JobPoll } from '../../types/jobs.js'
import type { CommandHandle } from '../handle/handle.ts'
import { noop } from '../support/async.ts'
import { settlesWithin } from '../support/timers.ts'
import { ANSWER_MS } from './wake.ts'

type Lists = Pick<JobPoll, 'appeared' | 'refusedConnections'>

export class Notices {
  readonly #handle: CommandHandle
  /** Both lists only ever grow at their ends. */
  #known: Lists = { appeared: [], refusedConnections: [] }
  #told: Lists = this.#known

  constructor(handle: CommandHandle) {
    this.#handle = handle
  }

  /** An answer that comes late is for the next poll. */
  async refresh(): Promise<void> {
    await settlesWithin(this.#ask(), ANSWER_MS)
  }

  /** A tree that can no longer be asked has nothing new, and its job reports the failure. */
  async #ask(): Promise<void> {
    const answers = await Promise.all([this.#handle.appeared(), this.#handle.refusedConnections()]).catch(
      noop,
    )
    if (!answers) return
    const { appeared, refusedConnections } = this.#known
    this.#known = {
      appeared: longer(appeared, answers[0]),
      refusedConnections: longer(refusedConnections, answers[1]),
    }
  }

  take(): Lists {
    const [known, told] = [this.#known, this.#told]
    this.#told = known
    return {
      appeared: known.appeared.slice(told.appeared.length),
      refusedConnections: known.refusedConnections.slice(told.refusedConnections.length),
    }
  }
}

function longer<T>(one: T[], other: T[]): T[] {
  return other.length > one.length ? other : one
}
