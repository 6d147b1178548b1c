// What the addon exports. This file is generated from src/. Change the Rust, and then run `npm run generate`.

import type { EngineEvent } from './events.ts'

export interface LocalOptions {
  /** The one executable to use, if the user has named it. */
  keeper?: string | undefined
  beside: string
  cache?: string | undefined
  tempDir: string
  /** As for `useEnvironment`. */
  environment?: string | undefined
  maxSpillBytes: number
}

export interface LinkOptions {
  nonce: string
  leaseMs: number
  maxSpillBytes: number
  /** A socket to the far side, of which the link takes a copy. Without one it is resumable. */
  socket?: number | undefined
  /** Another to write to, if `socket` is only to be read. */
  writeSocket?: number | undefined
}

export interface Received {
  /** They are empty once the other side has closed the channel. */
  bytes: Buffer
  /** The caller must close these. */
  descriptors: Array<number>
}

export interface Read {
  text: string
  nextOffset: number
  lossy: boolean
  spillPath?: string | undefined
}

export interface Cut {
  /** Half of this, and half of `lines`, goes to the head, and the rest to the tail. */
  bytes?: number | undefined
  lines?: number | undefined
  wholeLines?: boolean | undefined
  /** Ignores the mark. */
  fromStart?: boolean | undefined
  /** Moves the mark to the end of the text. */
  consume?: boolean | undefined
}

export interface Snapshot {
  text: string
  totalBytes: number
  omittedBytes: number
  /** The offset at which the text ends. */
  end: number
  spillPath?: string | undefined
}

export interface Piece {
  offset: number
  bytes: Buffer
}

export declare class NativeEngine {
  static local(options: LocalOptions, onMail: () => void): NativeEngine
  static remote(options: LinkOptions, onMail: () => void): NativeEngine
  /**
   * Starts something under `id`. For a command, `base` is the environment's lowest layer, with a NUL
   * after each entry. Without it, that is the process's own.
   */
  start(id: number, start: string, base?: string | undefined | null): Array<NativeReader | undefined | null>
  /**
   * Says where a local engine finds its own settings, such as `SPAWNKEEP_NAMED_DIR`: among these
   * entries, or else in the process's environment.
   */
  useEnvironment(entries?: string | undefined | null): void
  request(id: number, request: string): void
  write(id: number, fd: number, bytes: Uint8Array): void
  query(id: number, query: string): void
  /** How many events wait. Call it once for each wake-up. */
  answer(): number
  /** The next event, or its JSON. */
  pop(): EngineEvent | string | null
  /** Blocks until this command's next event. */
  waitFor(id: number, timeoutMs?: number | undefined | null): EngineEvent | string | null
  announceStarts(announce: boolean): void
  hold(held: boolean): void
  /** Cleans up in good order, and then sends `ended`. */
  close(): void
  /** Lets go of everything at once. No event follows. */
  destroy(): void
  feed(text: string): void
  writeRaw(bytes: Uint8Array): void
  pause(): void
  resume(): void
  /** Ends the link, and sends `ended` with this reason after the events that came before. */
  cut(reason: string): void
}

export declare class NativeFileAnswers {
  constructor()
  /** The events that this chunk completes, as JSON. Throws if the stream is malformed. */
  push(chunk: Uint8Array): string
}

export declare class NativeFrames {
  constructor(completion: string, maxFrameBytes: number)
  /** The payloads of the frames that this chunk completes, joined. */
  push(chunk: Uint8Array): Buffer
  finish(requireComplete: boolean): void
}

/**
 * A socket whose calls never wait. One that would have to returns `null`, and `on_ready` is called
 * when it is worth repeating.
 */
export declare class NativeIpcSocket {
  /** Uses a copy of `descriptor`, so the caller still has to close its own. */
  constructor(descriptor: number, onReady: () => void)
  /** Sends as much of `bytes` as fits, with a copy of `descriptor`, and says how much that was. */
  send(bytes: Uint8Array, descriptor?: number | undefined | null): number | null
  receive(): Received | null
  close(): void
}

export declare class NativeReader {
  readFrom(offset: number): Read
  /** The text since the mark. With `consume`, the mark moves to its end. */
  snapshot(cut: Cut): Snapshot
  /** Moves the mark forward. */
  moveMark(offset: number): void
  /** The raw bytes since the mark, or all that are in memory. */
  pieces(fromStart: boolean): Array<Piece>
  /** Asks for a `grew` event at the next change, and says whether the stream has already ended. */
  watch(): boolean
  /** Tells the garbage collector what this holds. With `empty`, frees it first. */
  settle(empty: boolean): void
}

/** The decoder that the engine uses too. Which labels `TextDecoder` knows depends on the host's build. */
export declare class NativeDecoder {
  /** Throws unless `label` is one of the WHATWG Encoding Standard. */
  constructor(label: string)
  get name(): string
  decode(bytes: Uint8Array, last: boolean): string
}

export interface Addon {
  Engine: typeof NativeEngine
  FileAnswers: typeof NativeFileAnswers
  Frames: typeof NativeFrames
  IpcSocket: typeof NativeIpcSocket
  Reader: typeof NativeReader
  Decoder: typeof NativeDecoder
  /** Two connected sockets, which the caller must close. `inWorker` has them closed with this thread at the latest. */
  socketPair(inWorker: boolean): [number, number]
  /** Closes one of those. Node's `fs.closeSync` warns in a worker about descriptors it did not open. */
  closeDescriptor(fd: number): void
  /**
   * Ends the trees of every engine in the process, and waits for them to be gone. Local engines stay
   * open, so an `exit` listener that comes later can still run a command.
   */
  finishTrees(): void
  /** What a terminal would show of `text`, unless that takes more than `max_bytes`. */
  plainText(text: string, maxBytes: number): string | null
  /** Windows only. Like `socketPair`, for a child that makes overlapped calls. */
  overlappedPair(): [number, number]
  /** Windows only. Whether `setIpcPeer` can work with this host's libuv. */
  canSetIpcPeer(): boolean
  /** Windows only. Tells the IPC channel that was opened on `fd` which process is at its other end. */
  setIpcPeer(fd: number, pid: number): boolean
  /** Windows only. Blocks until the trees that were released during their start can outlive the host. */
  finishReleases(): void
  /** A copy of the static executable. */
  embeddedKeeper(): Buffer
  /** The process's environment, for telling whether it has changed. */
  environment(): string
  /** The names among the NUL-ended `entries` that a command would not inherit under these `filters`. */
  droppedNames(filters: string, entries: string): Array<string>
}
