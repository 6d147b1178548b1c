// What the host knows about a command, as one value. `Command` replaces it as events arrive.

import type { EndedBy, ProcessInfo } from '../../index.js'
import type { Cause, Exit } from '../protocol/wire.ts'
import type { Deferred } from '../support/async.ts'

/** A command moves down this list and never back, although it may skip phases. */
export type State = Standing &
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

/** What can change in any phase. */
interface Standing {
  fate: Fate
  /** Whether the command may keep the event loop alive. */
  referenced: boolean
}

/** What is to become of the tree. A released tree can still be terminated, but not the other way round. */
export interface Fate {
  /** Why it is being ended, in the order in which its keeper has reported that. */
  reported: readonly (Cause | 'lost')[]
  /** The host's own requests to end it. They count before the keeper has answered. */
  requested: readonly Cause[]
  /** Set once a release has been asked for. It resolves when the keeper has decided. */
  release: Deferred<void> | undefined
}

/** How `done` was settled. */
export type Result =
  | { type: 'exited'; pid: number; exit: Exit; leftovers: ProcessInfo[] }
  /** The command was called off before it could run. */
  | { type: 'cancelled' }
  /** The start failed, the keeper or the link was lost, or the root outlasted KILL. */
  | { type: 'failed'; error: unknown; pid: number | undefined; exit: Exit | undefined }

export const STARTING: State = {
  phase: 'starting',
  fate: { reported: [], requested: [], release: undefined },
  referenced: true,
}

export function resultOf(state: State): Result | undefined {
  return 'result' in state ? state.result : undefined
}

/** The root's pid and its exit, as far as they are known. */
export function rootOf(state: State): { pid?: number | undefined; exit?: Exit | undefined } {
  if (!('result' in state)) return state.phase === 'starting' ? {} : state
  return state.result.type === 'cancelled' ? {} : state.result
}

export function afterStart(state: State, pid: number): State {
  const { phase, fate, referenced } = state
  return phase === 'starting' ? { phase: 'running', pid, fate, referenced } : state
}

/** A root that outlasted KILL can still exit after `done` has been rejected. */
export function afterExit(state: State, exit: Exit): State {
  const { fate, referenced } = state
  if (state.phase === 'running') return { phase: 'draining', pid: state.pid, exit, fate, referenced }
  if (state.phase !== 'settled' || state.result.type !== 'failed') return state
  return { ...state, result: { ...state.result, exit } }
}

/** Only the first result counts. */
export function afterResult(state: State, result: Result): State {
  const { fate, referenced } = state
  return 'result' in state ? state : { phase: 'settled', result, fate, referenced }
}

export function afterClose(state: State): State {
  const { fate, referenced } = state
  return state.phase === 'settled' ? { phase: 'closed', result: state.result, fate, referenced } : state
}

/** What each cause is called in `endedBy`. Cleaning up after a root that has exited does not count as ending the tree. */
const ENDED_BY: Record<Cause | 'lost', EndedBy | undefined> = {
  terminate: 'terminate',
  abort: 'abort',
  timeout: 'timeout',
  idle: 'idle',
  output: 'output',
  memory: 'memory',
  cpu: 'cpu',
  processes: 'processes',
  leftovers: undefined,
  cleanup: undefined,
  hostExit: 'terminate',
  hostGone: 'lost',
  confinementLost: 'lost',
  lost: 'lost',
}

export function endedByOf(state: State): EndedBy | undefined {
  const first = state.fate.reported[0] ?? state.fate.requested[0]
  return (first && ENDED_BY[first]) ?? (rootOf(state).exit && 'exit')
}
