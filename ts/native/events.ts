// What a native engine's `pop` and `waitFor` give.

import type { Event, Stdio } from '../protocol/wire.ts'

/** The entry of `stdio` for a collected stream. */
export type CollectEntry = Extract<Stdio, { type: 'collect' }>

/** Output is the one event that does not come as JSON. */
export type CommandEvent = Event | { type: 'output'; fd: number; offset: number; bytes: Buffer }

export type LinkEvent =
  | { type: 'line'; text: string }
  | { type: 'open' | 'paused' }
  | { type: 'send'; bytes: Buffer }
  | { type: 'ended'; reason: string | null }

/** A command's id, and then its routine events as `src/routine.rs` writes them. */
export type Routine = [id: number, ...events: number[]]

export type EngineEvent = (CommandEvent & { id: number }) | Routine | LinkEvent

export function routineEvents(numbers: Routine): CommandEvent[] {
  const events: CommandEvent[] = []
  let at = 1
  const next = (): number => numbers[at++] as number
  while (at < numbers.length) {
    const kind = next()
    if (kind === 0) events.push({ type: 'started', pid: next() })
    else if (kind === 1) events.push({ type: 'outputEnded', fd: next(), failure: null })
    else if (kind === 2) {
      const exit = { exitCode: next(), signal: null, userMs: next(), systemMs: next(), maxRssBytes: next() }
      events.push({ type: 'exited', exit })
    }
    // The slice is an array of the same vm context as the events that come as JSON.
    else if (kind === 3) events.push({ type: 'done', leftovers: numbers.slice(0, 0) as never[] })
    else if (kind === 4) events.push({ type: 'used', usage: { cpuMs: next(), peakMemoryBytes: next() } })
    else events.push({ type: kind === 5 ? 'gone' : 'closed' })
  }
  return events
}
