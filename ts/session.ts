// A native session: hands its events to their commands, and decides whether it holds the event loop.

import { tmpdir } from 'node:os'
import { resolve } from 'node:path'
import { deferred } from './async.ts'
import { codedError, fromFailure } from './errors.ts'
import { addon, keeperPlaces } from './native/load.ts'
import type {
  Answer,
  CommandEvent,
  LinkEvent,
  NativeReader,
  NativeSession,
  Query,
  Request,
  SessionEvent,
  Spec,
} from './native/types.ts'

export interface Listener {
  receive(event: CommandEvent): void
  /** The session has ended first. With `proven`, it is known all the same that the tree is gone. */
  abandon(error: Error, proven: boolean): void
}

/** What a transport hears from its session. */
export interface Link {
  readonly name: string
  receive(event: LinkEvent): void
  /** Something has begun, or ceased, to wait for the far side. */
  onDemand?(waiting: boolean): void
  /** A tree on the far side is to outlive the link. */
  onRelease?(): void
}

let lastId = 0

export class Session {
  readonly native: NativeSession
  /** Set for a session on another machine. */
  readonly link: Link | undefined
  /** How many bytes of each output may be on their way to the reader. */
  readonly window: number
  /** False once nothing more can be started. */
  usable = true
  readonly #listeners = new Map<number, Listener>()
  readonly #ended = deferred()
  #holds = 0
  #awaitedStarts = 0
  #over = false

  constructor(open: (onMail: () => void) => NativeSession, link?: Link) {
    this.native = open(() => this.deliver())
    this.link = link
    this.window = link ? 4 << 20 : 1 << 20
  }

  static local(maxSpillBytes: number): Session {
    // The addon would otherwise be a way around Node's permission model.
    if ((process as { permission?: { has(scope: string): boolean } }).permission?.has('child') === false) {
      throw codedError('ERR_ACCESS_DENIED', 'starting a process needs --allow-child-process')
    }
    const options = { ...keeperPlaces(), tempDir: resolve(tmpdir()), maxSpillBytes }
    return new Session((onMail) => addon().Session.local(options, onMail))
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

  start(id: number, spec: Spec, base: string | undefined): (NativeReader | null)[] {
    spec.window = this.window
    return this.native.start(id, toJson(spec), base)
  }

  request(id: number, request: Request): void {
    this.native.request(id, JSON.stringify(request))
  }

  /** Counts one more, or one fewer, of the commands whose start somebody is waiting to hear of. */
  awaitStart(change: 1 | -1): void {
    this.#awaitedStarts += change
    if (this.#awaitedStarts === (change === 1 ? 1 : 0)) this.native.announceStarts(change === 1)
  }

  /** Closes an id that was never sent to the engine. */
  withdraw(id: number): void {
    this.#dispatch(id, { type: 'closed' })
  }

  /** Counts one more, or one fewer, of the things that keep the event loop alive. */
  hold(change: 1 | -1): void {
    this.#holds += change
    if (this.#holds !== (change === 1 ? 1 : 0) || this.#over) return
    this.native.hold(change === 1)
    this.link?.onDemand?.(change === 1)
  }

  /** Keeps the event loop alive until `promise` settles. */
  async await<T>(promise: Promise<T>): Promise<T> {
    this.hold(1)
    try {
      return await promise
    } finally {
      this.hold(-1)
    }
  }

  /** Blocks until one command's next event, and delivers it. False if `timeoutMs` passes first. */
  deliverNext(id: number, timeoutMs?: number): boolean {
    const event = fromJson(this.native.waitFor(id, timeoutMs))
    if (event !== null) this.#dispatch(id, event as CommandEvent)
    return event !== null
  }

  query(query: Query): Promise<Answer> {
    const { promise, resolve: answer, reject } = deferred<Answer>()
    const id = this.register({
      receive(event) {
        if (event.type !== 'answer') reject(codedError('TRANSPORT_LOST', 'the far side gave no answer'))
        else if (event.answer.type === 'refused') reject(fromFailure(event.answer.failure))
        else answer(event.answer)
      },
      abandon: reject,
    })
    this.native.query(id, toJson(query))
    return this.await(promise)
  }

  /** Lets the engine clean up, and resolves when it has. */
  close(): Promise<void> {
    if (this.usable) this.native.close()
    this.usable = false
    return this.await(this.#ended.promise)
  }

  /** Lets go of the engine, and tells what was still open. */
  end(error: Error = codedError('DISPOSED', 'the runtime has been disposed'), proven = false): void {
    if (this.#over) return
    this.usable = false
    this.#over = true
    this.native.destroy()
    for (const listener of this.#listeners.values()) listener.abandon(error, proven)
    this.#listeners.clear()
    this.#ended.resolve()
  }

  /** Delivers the events that wait. */
  deliver(): void {
    for (let count = this.native.answer(); count > 0; count--) {
      const event = fromJson(this.native.pop())
      if (event === null) return
      try {
        if ('id' in event) this.#dispatch(event.id, event)
        else if (this.link) this.link.receive(event)
        else this.end()
      } catch (error) {
        // A caller's listener has thrown. It is theirs to see, and the other events must still go out.
        process.nextTick(() => {
          throw error
        })
      }
    }
  }

  #dispatch(id: number, event: CommandEvent): void {
    const listener = this.#listeners.get(id)
    if (event.type === 'closed') this.#listeners.delete(id)
    listener?.receive(event)
  }
}

/** Rust's strings cannot hold half of a surrogate pair. As in Node, it becomes U+FFFD. */
function toJson(message: Spec | Query): string {
  const json = JSON.stringify(message)
  if (!json.includes('\\ud')) return json
  return JSON.stringify(message, (_, value) =>
    typeof value === 'string' ? Buffer.from(value).toString() : value,
  )
}

function fromJson(event: SessionEvent | string | null): SessionEvent | null {
  return typeof event === 'string' ? JSON.parse(event) : event
}
