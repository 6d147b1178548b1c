// One file server: a command that runs our own executable, and the calls that it has under way.

import type { CommandHandle } from '../handle/handle.ts'
import type { Launcher } from '../handle/launcher.ts'
import { addon } from '../native/load.ts'
import { codedError, messageOf } from '../protocol/errors.ts'
import { checkSpawn } from '../spec/stdio.ts'
import { noop } from '../support/async.ts'
import { settlesWithin } from '../support/timers.ts'
import { describeOutcome } from '../text/describe.ts'
import type { CommandDefaults } from '../../index.js'
import { header, MAX_PAYLOAD_BYTES, type Answer, type Event, type KINDS } from './protocol.ts'

/** How long a server that is disposed of has to finish a write that it has begun to put in place. */
const CLOSING_MS = 5000

/** What a server needs of a call. */
export interface Recipient {
  /** Returns false if the call could not have been sent that. */
  receive(reply: Answer | Buffer): boolean
  fail(error: Error): void
}

export class Server {
  readonly handle: CommandHandle
  /** The most data that goes in one frame. On a link, other calls take their turns between the frames. */
  readonly frameBytes: number
  /** Why it takes no more calls. */
  failure: Error | undefined
  readonly #calls = new Map<number, Recipient>()
  #lastId = 0

  constructor(runtime: Launcher, options: CommandDefaults) {
    const checked = checkSpawn({
      ...options,
      argv: ['spawnkeep-keeper', 'files'],
      inheritEnv: 'minimal',
      graceMs: 100,
      leftovers: 'terminate',
      stdio: { stdin: 'pipe', stderr: 'ignore' },
    })
    checked.spec.program.ownExecutable = true
    const handle = (this.handle = runtime.start(checked))
    this.frameBytes = handle.client.link ? 64 << 10 : MAX_PAYLOAD_BYTES
    // Only a call that waits keeps the host alive.
    handle.unref()
    const parser = new (addon().FileAnswers)()
    handle.stdout?.on('error', noop).on('data', (chunk: Buffer) => {
      let events: Event[]
      try {
        events = JSON.parse(parser.push(chunk))
      } catch (error) {
        return this.#distrust(messageOf(error))
      }
      for (const event of events) this.#deliver(event, chunk)
    })
    void handle.done.then(
      (outcome) =>
        this.#fail(
          handle.endedBy === 'terminate'
            ? codedError('DISPOSED', 'the file server has been ended, with its runtime or its confinement')
            : codedError('EIO', `the file server ${describeOutcome(outcome, handle.endedBy ?? 'exit')}`),
        ),
      (error: Error) => this.#fail(error),
    )
  }

  /** Gives a call its id, and the answers for that id until the last. */
  register(call: Recipient): number {
    this.#lastId = (this.#lastId + 1) >>> 0
    this.#calls.set(this.#lastId, call)
    return this.#lastId
  }

  /** `onWritten` hears whether the frame has reached the server's stdin. */
  send(
    id: number,
    kind: keyof typeof KINDS,
    payload: Uint8Array,
    onWritten: (error?: Error) => void = noop,
  ): void {
    const [head, { input }] = [header(id, kind, payload.length), this.handle]
    if (payload.length < 16 << 10) return input?.write(Buffer.concat([head, payload]), onWritten)
    input?.write(head, noop)
    input?.write(payload, onWritten)
  }

  /** Gives up a server that no longer reads its requests. */
  async abandon(): Promise<void> {
    // If it is ending by itself, its own outcome is the better reason.
    await this.handle.client.await(settlesWithin(this.handle.done.catch(noop), 1000))
    this.#distrust('it has closed its input')
  }

  async dispose(): Promise<void> {
    const { handle } = this
    this.#fail(codedError('DISPOSED', 'the files have been disposed of'))
    handle.input?.end()
    await handle.client.await(settlesWithin(handle.done.catch(noop), CLOSING_MS))
    await handle[Symbol.asyncDispose]()
  }

  #deliver(event: Event, chunk: Buffer): void {
    if (this.failure) return
    const call = this.#calls.get(event.id)
    const reply = 'answer' in event ? event.answer : chunk.subarray(event.start, event.end)
    if (!call?.receive(reply)) return this.#distrust('an answer fits no request')
    if ('answer' in event && isLast(event.answer)) this.#calls.delete(event.id)
  }

  #distrust(reason: string): void {
    if (this.failure) return
    this.#fail(codedError('EIO', `the file server has been ended, because ${reason}`))
    this.handle.terminate()
  }

  #fail(error: Error): void {
    this.failure ??= error
    for (const call of this.#calls.values()) call.fail(this.failure)
    this.#calls.clear()
  }
}

export function isLast({ type }: Answer): boolean {
  return type === 'done' || type === 'stat' || type === 'failed'
}
