// What the addon exports (`src/`), and the messages that it takes and gives (`crates/protocol`).

import type { Capabilities, Limits, OutputRead, OutputSummary, ProcessInfo, Usage } from '../../types/seam.js'

export interface Addon {
  Session: {
    local(options: LocalOptions, onMail: () => void): NativeSession
    remote(options: LinkOptions, onMail: () => void): NativeSession
  }
  Frames: new (completion: string, maxFrameBytes: number) => NativeFrames
  embeddedKeeper(): Buffer
  environment(): string
  plainText(text: string): string
  socketPair(): [number, number]
  closeDescriptor(fd: number): void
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
  snapshot(bytes: number | undefined, lines: number | undefined, consume: boolean): Excerpt
  pieces(): { offset: number; bytes: Buffer }[]
  watch(): boolean
  settle(empty: boolean): void
}

export interface Excerpt extends OutputSummary {
  text: string
  /** The offset at which the text ends. */
  end: number
}

export interface NativeFrames {
  push(chunk: Uint8Array): Buffer
  finish(requireComplete: boolean): void
}

export interface Spec {
  program: Program
  stdio: Stdio[]
  terminal?: Size | undefined
  shareGroup?: boolean | undefined
  timeoutMs?: number | undefined
  idleTimeoutMs?: number | undefined
  drainMs: number
  leftovers?: 'keep' | 'terminate' | 'release' | undefined
  listLeftovers?: boolean | undefined
  /** Set by the session. */
  window?: number | undefined
}

export interface Program {
  file: string
  argv: readonly string[]
  cwd: string | undefined
  env: { inherit: boolean; scrub?: boolean; drop?: readonly string[]; overrides?: string[] }
  graceMs: number
  likeExecvp?: boolean | undefined
  user?: string | undefined
  uid?: number | undefined
  gid?: number | undefined
  nice?: number | undefined
  oomScoreAdj?: number | undefined
  limits?: Limits | undefined
  cgroup?: string | undefined
}

export type Stdio =
  | { type: 'ignore' | 'input' | 'output' | 'duplex' | 'stdout' }
  | { type: 'host'; fd: number }
  | Collect

export interface Collect {
  type: 'collect'
  maxBytes: number
  headBytes: number
  tee?: boolean
  spill?: Spill | undefined
}

export interface Spill {
  afterBytes: number
  afterLines?: number | undefined
  maxBytes: number
  dir: string | undefined
}

export interface Size {
  rows: number
  cols: number
}

export type Request =
  | { type: 'terminate'; signal: string }
  | { type: 'signal'; signal: string; tree: boolean }
  | { type: 'detach'; detached: boolean }
  | { type: 'release' }
  | { type: 'endInput' | 'closeOutput'; fd: number }
  | { type: 'credit'; fd: number; bytes: number }
  | { type: 'tee'; fd: number; from: number | undefined }
  | { type: 'ask'; question: Question }

export type Question =
  | { type: 'processes' }
  | { type: 'resize'; size: Size }
  | { type: 'foreground'; signal?: string }

export type Query =
  | { type: 'capabilities' }
  | { type: 'resolve'; command: string; path: string | undefined; inherit: boolean }

export type Answer =
  | { type: 'nothing' }
  | { type: 'refused'; failure: Failure }
  | { type: 'processes'; processes: ProcessInfo[] }
  | { type: 'foreground'; processGroupId: number; inputWaiting: boolean }
  | { type: 'capabilities'; containment: Capabilities['containment'] }
  | { type: 'resolved'; path: string }

export interface Failure {
  code: string
  message: string
  path: string | null
}

export interface Exit extends Usage {
  exitCode: number | null
  signal: NodeJS.Signals | null
}

export type CommandEvent =
  | { type: 'started'; pid: number }
  | { type: 'failed'; failure: Failure }
  | { type: 'output'; fd: number; offset: number; bytes: Buffer }
  | { type: 'grew' | 'outputEnded'; fd: number }
  | { type: 'written'; fd: number; failure: Failure | null }
  | { type: 'exited'; exit: Exit }
  | { type: 'done'; leftovers: ProcessInfo[] }
  | { type: 'survivors'; processes: ProcessInfo[] }
  | { type: 'lost'; failure: Failure }
  | { type: 'answer'; answer: Answer }
  | { type: 'timedOut' | 'escalated' | 'released' | 'gone' | 'closed' }

export type LinkEvent =
  | { type: 'line'; text: string }
  | { type: 'open' | 'paused' }
  | { type: 'send'; bytes: Buffer }
  | { type: 'ended'; reason: string | null }

export type SessionEvent = (CommandEvent & { id: number }) | LinkEvent
