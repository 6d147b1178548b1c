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

/** Events that come as JSON are a link's, or a command's id and some of its events. */
export type EngineEvent =
  | (CommandEvent & { type: 'output'; id: number })
  | [id: number, events: Event[]]
  | LinkEvent
