// Shares the event loop among all the searches in this thread, so that together they never keep it for long.

import { performance } from 'node:perf_hooks'
import { Queue } from '../support/queue.ts'
import { nextTurn } from '../support/timers.ts'

/** No step of a search begins later than this into a turn of the event loop. */
const SHARE_MS = 5

const waiting = new Queue<() => void>()
/** Set from a turn's first step until the next turn. */
let shareEndsAt: number | undefined

/** Nothing if a step may begin at once, and otherwise a promise for when it may. */
export function turnToSearch(): Promise<void> | undefined {
  if (shareEndsAt === undefined) return beginShare()
  if (waiting.length === 0 && performance.now() < shareEndsAt) return undefined
  return new Promise((resolve) => waiting.push(resolve))
}

function beginShare(): undefined {
  shareEndsAt = performance.now() + SHARE_MS
  void nextTurn().then(endShare)
}

function endShare(): void {
  shareEndsAt = undefined
  const next = waiting.shift()
  if (next === undefined) return
  beginShare()
  next()
}
