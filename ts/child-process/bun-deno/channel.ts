// The host's end of an IPC channel in the `json` serialization: one message on each line.
//
// A handle travels as a descriptor, attached to a `NODE_HANDLE` message that wraps the caller's. Its
// sender sends nothing more until that has been answered, as Node does.

import type { ChildProcess } from 'node:child_process'
import { EventEmitter } from 'node:events'
import { StringDecoder } from 'node:string_decoder'
import { addon } from '../../native/load.ts'
import type { NativeIpcSocket } from '../../native/types.ts'
import { defaultRuntime } from '../../runtime/runtime.ts'
import { nextTick, nextTurn } from '../../support/timers.ts'
import { nodeError } from '../errors.ts'
import { openHandle, readHandle, type HandleMessage, type OutgoingHandle } from './handles.ts'
import type { HostRuntime } from './runtime.ts'

type Callback = (error: Error | null) => void

interface Outgoing {
  bytes: Buffer
  written: number
  handle?: OutgoingHandle | undefined
  callback?: Callback | undefined
  /** Whether it answers a handle that the child has sent. */
  isAnswer?: boolean
}

/** `send` returns false once this many bytes wait, as in Node. */
const HIGH_WATER = 128 << 10
/** Enough to empty the socket, and few enough that a child which floods it cannot stop the event loop. */
const READS_PER_TURN = 32

export class Channel extends EventEmitter {
  connected = true
  readonly #child: ChildProcess
  readonly #runtime: HostRuntime
  readonly #client = defaultRuntime.client()
  readonly #onClosed: () => void
  /** It is gone once the channel has closed. */
  #socket: NativeIpcSocket | undefined
  readonly #outbox: Outgoing[] = []
  #waitingBytes = 0
  /** The handle that has been sent, and that the child has not answered for yet. */
  #unanswered: OutgoingHandle | undefined
  readonly #decoder = new StringDecoder()
  #partialLine = ''
  /** Descriptors whose messages have not been read to their end yet. */
  readonly #descriptors: number[] = []
  /** Messages, each with its handle, that came before the child had a listener for them. */
  readonly #unheard: [unknown, unknown][] = []

  /** Takes over `descriptor`. `onClosed` is called after the child's `disconnect` event. */
  constructor(child: ChildProcess, descriptor: number, runtime: HostRuntime, onClosed: () => void) {
    super()
    this.#child = child
    this.#runtime = runtime
    this.#onClosed = onClosed
    try {
      this.#socket = new (addon().IpcSocket)(descriptor, () => this.poll())
    } finally {
      addon().closeDescriptor(descriptor)
    }
    this.ref()
    nextTick(() => this.poll())
    child.on('newListener', (name) => {
      if (name === 'message' && this.#unheard.length > 0) nextTick(() => this.#deliver())
    })
  }

  ref(): void {
    this.#client.hold(this, this.#socket !== undefined)
  }

  unref(): void {
    this.#client.hold(this, false)
  }

  /** Takes the arguments of `child.send`: a message, and then an optional handle, options and callback. */
  send(message: unknown, ...rest: unknown[]): boolean {
    const callback = rest.find((value) => typeof value === 'function') as Callback | undefined
    if (!this.connected) {
      const error = nodeError('ERR_IPC_CHANNEL_CLOSED', 'Channel closed')
      nextTick(() => (callback ? callback(error) : this.#child.emit('error', error)))
      return false
    }
    checkMessage(message)
    const [given, options] = rest as [unknown, { keepOpen?: boolean } | undefined]
    const handle = given && given !== callback ? readHandle(given, options?.keepOpen === true) : undefined
    const bytes = toLine(handle ? { ...handle.header, msg: message } : message)
    this.#outbox.push({ bytes, written: 0, handle, callback })
    this.#waitingBytes += bytes.length
    if (this.#outbox.length === 1) this.#write()
    return this.#waitingBytes < HIGH_WATER
  }

  /** Closes the channel, once what has been sent is written. */
  disconnect(): void {
    if (!this.connected) {
      this.#child.emit('error', nodeError('ERR_IPC_DISCONNECTED', 'IPC channel is already disconnected'))
      return
    }
    this.connected = false
    this.#write()
  }

  /** Reads and writes whatever can be without waiting. Messages are emitted on the next ticks. */
  poll(): void {
    this.#read()
    this.#write()
  }

  #write(): void {
    for (let next; (next = this.#outbox[0]) && this.#socket;) {
      if (this.#unanswered && !next.isAnswer) return
      const { bytes, written, handle } = next
      try {
        const count = this.#socket.send(bytes.subarray(written), written === 0 ? handle?.fd : undefined)
        if (count === null) return
        if ((next.written += count) < bytes.length) continue
        this.#unanswered ??= handle
        this.#finishFirst(null)
      } catch (error) {
        this.#finishFirst(error as Error)
      }
    }
    if (!this.connected && !this.#unanswered) this.#close()
  }

  #finishFirst(error: Error | null): void {
    const { bytes, handle, callback, isAnswer } = this.#outbox.shift() as Outgoing
    this.#waitingBytes -= bytes.length
    if (error) handle?.release()
    if (callback) nextTick(callback, error)
    // A child that has just gone away is no reason to end the host.
    else if (error && !isAnswer && this.#child.listenerCount('error') > 0)
      nextTick(() => this.#child.emit('error', error))
  }

  #read(): void {
    for (let reads = 0; reads < READS_PER_TURN; reads++) {
      let received
      try {
        received = this.#socket?.receive()
      } catch {
        // The child has gone, and left some of our messages unread.
        return this.#close()
      }
      if (!received) return
      if (received.bytes.length === 0) return this.#close()
      this.#descriptors.push(...received.descriptors)
      const lines = this.#decoder.write(received.bytes).split('\n')
      lines[0] = this.#partialLine + lines[0]
      this.#partialLine = lines.pop() ?? ''
      // Each gets a tick of its own, so that a listener's exception does not lose the others.
      for (const line of lines) nextTick(() => this.#receive(JSON.parse(line)))
    }
    void nextTurn().then(() => this.#read())
  }

  #receive(message: { cmd?: unknown } | null, handle?: unknown): void {
    const command = message?.cmd
    if (command === 'NODE_HANDLE') this.#receiveHandle(message as HandleMessage)
    else if (command === 'NODE_HANDLE_ACK' || command === 'NODE_HANDLE_NACK') {
      if (command === 'NODE_HANDLE_NACK') process.emitWarning('a handle did not reach the child process')
      this.#unanswered?.release()
      this.#unanswered = undefined
      this.#write()
    } else if (typeof command === 'string' && /^NODE_./.test(command))
      this.#child.emit('internalMessage', message, handle)
    else {
      this.#unheard.push([message, handle])
      this.#deliver()
    }
  }

  #receiveHandle(wrapper: HandleMessage): void {
    // The kernel drops a descriptor for which the host has no room.
    const fd = this.#descriptors.shift()
    const bytes = toLine({ cmd: fd === undefined ? 'NODE_HANDLE_NACK' : 'NODE_HANDLE_ACK' })
    // The answer goes ahead of what waits, or two sides that both send a handle would wait for each other.
    this.#outbox.splice(this.#outbox[0]?.written ? 1 : 0, 0, { bytes, written: 0, isAnswer: true })
    this.#waitingBytes += bytes.length
    this.#write()
    if (fd !== undefined)
      openHandle(this.#runtime, wrapper, fd, (handle) => this.#receive(wrapper.msg, handle))
  }

  #deliver(): void {
    while (this.#unheard.length > 0 && this.#child.listenerCount('message') > 0)
      this.#child.emit('message', ...(this.#unheard.shift() as [unknown, unknown]))
  }

  #close(): void {
    if (this.#socket === undefined) return
    this.#socket.close()
    this.#socket = undefined
    this.connected = false
    this.unref()
    this.#unanswered?.release()
    this.#unanswered = undefined
    while (this.#outbox.length > 0) this.#finishFirst(nodeError('EPIPE', 'write EPIPE', { syscall: 'write' }))
    // On a tick, to stay behind the messages that came with the end.
    nextTick(() => {
      for (const fd of this.#descriptors.splice(0)) addon().closeDescriptor(fd)
      Reflect.set(this.#child, 'channel', null)
      nextTick(this.#onClosed)
      this.#child.emit('disconnect')
    })
  }
}

function toLine(message: unknown): Buffer {
  return Buffer.from(`${JSON.stringify(message)}\n`)
}

function checkMessage(message: unknown): void {
  if (message === undefined)
    throw nodeError('ERR_MISSING_ARGS', 'The "message" argument must be specified', {}, TypeError)
  if (['string', 'object', 'number', 'boolean'].includes(typeof message)) return
  const text = `The "message" argument must be one of type string, object, number, or boolean. Received type ${typeof message}`
  throw nodeError('ERR_INVALID_ARG_TYPE', text, {}, TypeError)
}
