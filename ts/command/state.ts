// What the host knows about a command, as one value. `Command` replaces it as events arrive.

import type { EndedBy, ProcessInfo } from '../../index.js'
import type { Exit } from '../protocol/wire.ts'
import type { Deferred } from '../support/async.ts'

/** A command moves down this list and never back, although it may skip phases. */
export type State = Requested &
  (
    | { phase: 'starting' }
    | { phase: 'running'; pid: number }
    /** The root has exited, and its output may still be open. */
    | { phase: 'draining'; pid: number; exit: Exit }
    /** `done` has settled. The rest of the tree may still be alive. */
    | { phase: 'settled'; result: Result }
    /** The engine has forgotten the command, so no event will follow. */
    | { phase: 'closed'; result: Result }
  )

/** What the host has asked for, which can change in any phase. */
interface Requested {
  intent: Intent
  /** Whether the command may keep the event loop alive. */
  referenced: boolean
}

/** What is to become of the tree. A released tree can still be terminated, but not the other way round. */
export type Intent =
  | { type: 'keep' }
  /** `confirmed` resolves when the engine has acted on the release. */
  | { type: 'release'; confirmed: Deferred<void> }
  /** `causes` are in the order in which they happened. */
  | { type: 'terminate'; causes: readonly Cause[] }

/** A reason to terminate a tree. */
export type Cause = Exclude<EndedBy, 'exit'> | 'leftovers' | 'lost'

/** How `done` was settled. */
export type Result =
  | { type: 'exited'; pid: number; exit: Exit; leftovers: ProcessInfo[] }
  /** The command was called off before it could run. */
  | { type: 'cancelled' }
  /** The start failed, the keeper or the link was lost, or the root outlasted KILL. */
  | { type: 'failed'; error: unknown; pid: number | undefined; exit: Exit | undefined }

export const STARTING: State = { phase: 'starting', intent: { type: 'keep' }, referenced: true }

export function resultOf(state: State): Result | undefined {
  return 'result' in state ? state.result : undefined
}

/** The root's pid and its exit, as far as they are known. */
export function rootOf(state: State): { pid?: number | undefined; exit?: Exit | undefined } {
  if (!('result' in state)) return state.phase === 'starting' ? {} : state
  return state.result.type === 'cancelled' ? {} : state.result
}

export function afterStart(state: State, pid: number): State {
  const { phase, intent, referenced } = state
  return phase === 'starting' ? { phase: 'running', pid, intent, referenced } : state
}

/** A root that outlasted KILL can still exit after `done` has been rejected. */
export function afterExit(state: State, exit: Exit): State {
  const { intent, referenced } = state
  if (state.phase === 'running') return { phase: 'draining', pid: state.pid, exit, intent, referenced }
  if (state.phase !== 'settled' || state.result.type !== 'failed') return state
  return { ...state, result: { ...state.result, exit } }
}

/** Only the first result counts. */
export function afterResult(state: State, result: Result): State {
  const { intent, referenced } = state
  return 'result' in state ? state : { phase: 'settled', result, intent, referenced }
}

export function afterClose(state: State): State {
  const { intent, referenced } = state
  return state.phase === 'settled' ? { phase: 'closed', result: state.result, intent, referenced } : state
}

export function afterTermination(state: State, cause: Cause): State {
  const earlier = state.intent.type === 'terminate' ? state.intent.causes : []
  if (earlier.includes(cause)) return state
  // A request to terminate stops the engine's timers. So if one has fired, it came before all the requests.
  const causes = cause === 'timeout' || cause === 'idle' ? [cause, ...earlier] : [...earlier, cause]
  return { ...state, intent: { type: 'terminate', causes } }
}

/** Cleaning up after a root that has exited by itself does not count as ending the tree. */
export function endedByOf(state: State): EndedBy | undefined {
  const first = state.intent.type === 'terminate' ? state.intent.causes[0] : undefined
  if (first !== undefined && first !== 'leftovers' && first !== 'lost') return first
  return rootOf(state).exit && 'exit'
}
