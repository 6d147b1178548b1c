// What the addon exports (`src/`). The messages that it takes and gives are generated, in `wire.ts`.

import type { OutputRead, OutputSummary } from '../../index.js'
import type { Event, Stdio } from './wire.ts'

export type * from './wire.ts'

export interface Addon {
  Session: {
    local(options: LocalOptions, onMail: () => void): NativeSession
    remote(options: LinkOptions, onMail: () => void): NativeSession
  }
  Frames: new (completion: string, maxFrameBytes: number) => NativeFrames
  /** Throws unless `label` is one of the WHATWG Encoding Standard. */
  Decoder: new (label: string) => NativeDecoder
  embeddedKeeper(): Buffer
  environment(): string
  /** Ends the trees of every session in the process, and blocks until they are gone. */
  finishTrees(): void
  plainText(text: string, maxBytes: number): string | null
  socketPair(): [number, number]
  closeDescriptor(fd: number): void
}

export interface WindowsAddon extends Addon {
  overlappedPair(): [number, number]
  canSetIpcPeer(): boolean
  setIpcPeer(fd: number, pid: number): boolean
  finishReleases(): void
}

export interface LocalOptions {
  keeper: string | undefined
  beside: string
  cache: string | undefined
  tempDir: string
  maxSpillBytes: number
}

export interface LinkOptions {
  nonce: string
  leaseMs: number
  maxSpillBytes: number
  socket: number | undefined
  writeSocket: number | undefined
}

export interface NativeSession {
  /** The strings are the JSON of a Spec, a Request and a Query. */
  start(id: number, spec: string, base: string | undefined): (NativeReader | null)[]
  request(id: number, request: string): void
  query(id: number, query: string): void
  write(id: number, fd: number, bytes: Uint8Array): void
  answer(): number
  /** An event, or its JSON. */
  pop(): SessionEvent | string | null
  waitFor(id: number, timeoutMs: number | undefined): SessionEvent | string | null
  announceStarts(announce: boolean): void
  hold(held: boolean): void
  close(): void
  destroy(): void
  // Only for a link.
  feed(text: string): void
  writeRaw(bytes: Uint8Array): void
  pause(): void
  resume(): void
  cut(reason: string): void
}

export interface NativeReader {
  readFrom(offset: number): OutputRead
  snapshot(cut: Cut): Excerpt
  moveMark(offset: number): void
  pieces(fromStart: boolean): { offset: number; bytes: Buffer }[]
  watch(): boolean
  settle(empty: boolean): void
}

/** How to cut the text since the mark. Half of each budget goes to the head, and half to the tail. */
export interface Cut {
  bytes?: number | undefined
  lines?: number | undefined
  wholeLines?: boolean | undefined
  /** Ignores the mark. */
  fromStart?: boolean | undefined
  /** Moves the mark to the end of the text. */
  consume?: boolean | undefined
}

export interface NativeDecoder {
  readonly name: string
  decode(bytes: Uint8Array, last: boolean): string
}

export interface Excerpt extends Omit<OutputSummary, 'ended'> {
  text: string
  /** The offset at which the text ends. */
  end: number
}

export interface NativeFrames {
  push(chunk: Uint8Array): Buffer
  finish(requireComplete: boolean): void
}

/** The entry of `stdio` for a collected stream. */
export type Collect = Extract<Stdio, { type: 'collect' }>

/** Output is the one event that does not come as JSON. */
export type CommandEvent = Event | { type: 'output'; fd: number; offset: number; bytes: Buffer }

export type LinkEvent =
  | { type: 'line'; text: string }
  | { type: 'open' | 'paused' }
  | { type: 'send'; bytes: Buffer }
  | { type: 'ended'; reason: string | null }

export type SessionEvent =
  | (CommandEvent & { id: number })
  | { id: number; events: CommandEvent[] }
  | LinkEvent
