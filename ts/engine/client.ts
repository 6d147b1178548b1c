// An engine's client: hands its events to their commands, and decides whether it holds the event loop.

import type { AsyncResource } from 'node:async_hooks'
import { tmpdir } from 'node:os'
import { resolve } from 'node:path'
import type { CommandEvent, EngineEvent, LinkEvent } from '../native/events.ts'
import { addon, keeperPlaces } from '../native/load.ts'
import type { NativeReader, NativeEngine } from '../native/types.ts'
import { codedError, fromFailure } from '../protocol/errors.ts'
import type { Answer, Query, Request, Start } from '../protocol/wire.ts'
import { deferred, throwLater } from '../support/async.ts'
import { hostEnvironment } from './environment.ts'
import { waitForTreesAtExit } from './exit.ts'
import { checkPermissionToSpawn } from './permission.ts'

export interface Listener {
  /** The async context in which its methods are called. */
  readonly context?: AsyncResource
  receive(event: CommandEvent): void
  /** The client has ended first. With `proven`, it is known all the same that the tree is gone. */
  abandon(error: Error, proven: boolean): void
}

/** The calls that a client makes to its transport. */
export interface Link {
  readonly name: string
  receive(event: LinkEvent): void
  /** Ends the link: in good order if it is open, and at once if it is still connecting. */
  close(): void
  /** Called when the first caller starts to wait for the far side, and when the last one stops. */
  onDemand?(waiting: boolean): void
  /** A tree on the far side is to outlive the link. */
  onRelease?(): void
}

export const REALM = { parseJson: JSON.parse as (text: string) => EngineEvent, fromFailure }

let lastId = 0

export class EngineClient {
  readonly native: NativeEngine
  /** Set for a client on another machine. */
  readonly link: Link | undefined
  /** How many bytes of each output may be on their way to the reader. */
  readonly window: number
  /** False once nothing more can be started. */
  usable = true
  /** Set once a spill file has been made. Closing the client would remove it. */
  hasSpilled = false
  /** Makes objects and errors. A client that outlives a vm context is given the next context's functions. */
  realm = REALM
  readonly #listeners = new Map<number, Listener>()
  readonly #ended = deferred()
  /** The things that keep the event loop alive. */
  readonly #holders = new Set<object>()
  /** The commands whose start should wake the event loop. */
  readonly #awaitedStarts = new Set<number>()
  #over = false

  constructor(open: (onMail: () => void) => NativeEngine, link?: Link) {
    this.native = open(() => this.deliver())
    waitForTreesAtExit()
    this.link = link
    this.window = link ? 4 << 20 : 1 << 20
  }

  static local(maxSpillBytes: number): EngineClient {
    checkPermissionToSpawn()
    const options = {
      ...keeperPlaces(),
      tempDir: resolve(tmpdir()),
      environment: hostEnvironment(),
      maxSpillBytes,
    }
    return new EngineClient((onMail) => addon().Engine.local(options, onMail))
  }

  get isEmpty(): boolean {
    return this.#listeners.size === 0
  }

  /** Gives `listener` an id, and that id's events until `closed`. */
  register(listener: Listener): number {
    lastId = (lastId + 1) >>> 0
    this.#listeners.set(lastId, listener)
    return lastId
  }

  /** Returns the collector behind each of a command's descriptors. `base` is a command's inherited environment. */
  start(id: number, start: Start, base?: string): (NativeReader | null | undefined)[] {
    const needsSettings =
      'command' in start ? (start.command.name ?? start.command.program.confine) : 'attach' in start
    if (needsSettings) this.#shareEnvironment()
    return this.native.start(id, toJson(start), base)
  }

  request(id: number, request: Request): void {
    this.native.request(id, JSON.stringify(request))
  }

  /** Says whether anyone waits for this command's start. If not, `started` comes with its next event. */
  announceStart(id: number, awaited: boolean): void {
    if (setMembership(this.#awaitedStarts, id, awaited)) this.native.announceStarts(awaited)
  }

  /** Closes an id that was never sent to the engine. */
  withdraw(id: number): void {
    this.#dispatch(id, { type: 'closed' })
  }

  /** Says whether `holder` needs the event loop to stay alive. It does for as long as any holder does. */
  hold(holder: object, held: boolean): void {
    if (!setMembership(this.#holders, holder, held) || this.#over) return
    this.native.hold(held)
    this.link?.onDemand?.(held)
  }

  /** Keeps the event loop alive until `promise` settles. */
  async await<T>(promise: Promise<T>): Promise<T> {
    const holder = {}
    this.hold(holder, true)
    try {
      return await promise
    } finally {
      this.hold(holder, false)
    }
  }

  /** Blocks until one command's next event, and delivers it. False if `timeoutMs` passes first. */
  deliverNext(id: number, timeoutMs?: number): boolean {
    const event = this.#fromJson(this.native.waitFor(id, timeoutMs))
    if (event !== null) this.#dispatch(id, (Array.isArray(event) ? event[1][0] : event) as CommandEvent)
    return event !== null
  }

  /** Asks something of the engine's machine. Rejects if it refuses, or gives another type of answer. */
  async query<Type extends Answer['type']>(query: Query, type: Type): Promise<Answer & { type: Type }> {
    const { promise, resolve: settle, reject } = deferred<Answer>()
    const id = this.register({
      receive(event) {
        if (event.type !== 'answer') reject(codedError('TRANSPORT_LOST', 'the far side gave no answer'))
        else settle(event.answer)
      },
      abandon: reject,
    })
    this.#shareEnvironment()
    this.native.query(id, toJson(query))
    const answer = await this.await(promise)
    if (answer.type === 'refused') throw this.realm.fromFailure(answer.failure)
    if (answer.type !== type) throw codedError('TRANSPORT_LOST', 'the far side answered another question')
    return answer as Answer & { type: Type }
  }

  /** Lets the engine clean up, and resolves when it has. */
  close(): Promise<void> {
    const wasUsable = this.usable
    this.usable = false
    if (wasUsable) (this.link ?? this.native).close()
    return this.await(this.#ended.promise)
  }

  /** Frees the engine, and fails every command and query that is still open. */
  end(error: Error = codedError('DISPOSED', 'the runtime has been disposed'), proven = false): void {
    if (this.#over) return
    this.usable = false
    this.#over = true
    this.native.destroy()
    for (const listener of this.#listeners.values()) {
      if (listener.context) listener.context.runInAsyncScope(listener.abandon, listener, error, proven)
      else listener.abandon(error, proven)
    }
    this.#listeners.clear()
    this.#ended.resolve()
  }

  /** Delivers the events that wait. */
  deliver(): void {
    for (let count = this.native.answer(); count > 0; count--) {
      const event = this.#fromJson(this.native.pop())
      if (event === null) return
      if (Array.isArray(event)) for (const each of event[1]) this.#deliverOne(event[0], each)
      else this.#deliverOne('id' in event ? event.id : undefined, event)
    }
  }

  /** An event without an id is about the client itself. */
  #deliverOne(id: number | undefined, event: CommandEvent | LinkEvent): void {
    try {
      if (id !== undefined) this.#dispatch(id, event as CommandEvent)
      else if (this.link) this.link.receive(event as LinkEvent)
      else this.end()
    } catch (error) {
      // A caller's listener has thrown. It is theirs to see, and the other events must still go out.
      throwLater(error)
    }
  }

  /** The engine reads settings such as `SPAWNKEEP_NAMED_DIR`, and a worker or Bun has its own copy of those. */
  #shareEnvironment(): void {
    if (this.link === undefined) this.native.useEnvironment(hostEnvironment())
  }

  #fromJson(event: EngineEvent | string | null): EngineEvent | null {
    return typeof event === 'string' ? this.realm.parseJson(event) : event
  }

  #dispatch(id: number, event: CommandEvent): void {
    const listener = this.#listeners.get(id)
    if (event.type === 'closed') this.#listeners.delete(id)
    if (listener?.context) listener.context.runInAsyncScope(listener.receive, listener, event)
    else listener?.receive(event)
  }
}

/** Adds or removes `item`, and returns true if that changed whether the set is empty. */
function setMembership<T>(set: Set<T>, item: T, isMember: boolean): boolean {
  const wasEmpty = set.size === 0
  if (isMember) set.add(item)
  else set.delete(item)
  return wasEmpty !== (set.size === 0)
}

/** Rust's strings cannot hold half of a surrogate pair. As in Node, it becomes U+FFFD. */
export function toJson(message: object): string {
  const json = JSON.stringify(message)
  if (!json.includes('\\ud')) return json
  return JSON.stringify(message, (_, value) =>
    typeof value === 'string' ? Buffer.from(value).toString() : value,
  )
}
