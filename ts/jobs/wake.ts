// The events, besides a job's end and `until`, for which a poll can wait.

import type { JobPoll, JobWait } from '../../types/jobs.js'
import type { CommandHandle } from '../handle/handle.ts'
import { noop } from '../support/async.ts'
import { settlesWithin } from '../support/timers.ts'
import type { Wait } from '../wait/wait.ts'

export type WakeOn = NonNullable<JobWait['wakeOn']>
export type Observation = Pick<JobPoll, 'inputWaiting' | 'ports'>

/** How long a poll waits for the engine's answers after its wait. A link can be slow, or dead. */
export const ANSWER_MS = 2000

/** Ends `wait` at the first of these events. If the job is ending, its final status does that instead. */
export function wakeAt(events: WakeOn, handle: CommandHandle, wait: Wait): void {
  const wakeWhen = (holds: () => Promise<boolean>): void => {
    const look = async (): Promise<true | undefined> => (await holds()) || undefined
    // A question fails when the keeper or the link is lost, which the job's status will report.
    wait.lookFor(look).then(wait.end, noop)
  }
  if (events.includes('exit')) {
    // Without leftovers the proof is a moment away, and with it the final result.
    const hasLeftovers = async (): Promise<boolean> =>
      !handle.terminating && (await handle.processes()).length > 0 && !handle.terminating
    let hasExited = false
    wait.atEnd(
      handle.watch(() => {
        if (hasExited || handle.outcome === undefined) return
        hasExited = true
        wakeWhen(hasLeftovers)
      }),
    )
  }
  if (events.includes('prompt') && handle.hasTerminal) {
    // Just after a write, the program may still be waiting only because the input is on its way.
    let observations = 0
    wakeWhen(async () => (observations = (await awaitsInput(handle)) ? observations + 1 : 0) > 1)
  }
  if (events.includes('port')) wakeWhen(async () => (await handle.ports()).length > 0)
}

/** Asks for what a poll reports besides the output, and brings plain text up to date. */
export async function observe(events: WakeOn, handle: CommandHandle): Promise<Observation> {
  const observation: Observation = { inputWaiting: false, ...(events.includes('port') && { ports: [] }) }
  if (handle.hasEnded) return handle.finishRendering().then(() => observation)
  const questions = [
    handle.hasTerminal && awaitsInput(handle).then((waits) => (observation.inputWaiting = waits)),
    observation.ports && handle.ports().then((ports) => (observation.ports = ports)),
    handle.transcripts && handle.ask({ type: 'flush' }),
  ].filter(Boolean)
  if (questions.length > 0) await settlesWithin(Promise.allSettled(questions), ANSWER_MS)
  return observation
}

async function awaitsInput(handle: CommandHandle): Promise<boolean> {
  const answer = await handle.ask({ type: 'foreground' })
  return answer.type === 'foreground' && answer.inputWaiting
}
