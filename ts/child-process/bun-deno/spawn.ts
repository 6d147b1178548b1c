// Does for a ChildProcess of Bun or Deno what Node's own code does around its handle: makes the
// streams, and emits the events. The handle is the same one that Node's children get.

import type { ChildProcess } from 'node:child_process'
import type { Socket } from 'node:net'
import { constants } from 'node:os'
import { addon } from '../../native/load.ts'
import { errnoOf } from '../../protocol/errors.ts'
import * as check from '../../spec/check.ts'
import { noop } from '../../support/async.ts'
import { nextTick } from '../../support/timers.ts'
import type { Call } from '../child.ts'
import { nodeError, spawnError } from '../errors.ts'
import { extendContained, extendUncontained } from '../extend.ts'
import type { ProcessHandle, RuntimeOptions } from '../internals.ts'
import { ContainedHandle } from '../process-handle.ts'
import { readStdio, type Entry } from '../stdio.ts'
import { CAUSES } from '../warning.ts'
import { Channel } from './channel.ts'
import { fromPairs, isProgramFault, toPairs, type HostRuntime, type Program } from './runtime.ts'
import { stopReading } from './sockets.ts'

/** Streams that are another child's stdio. The host must not take their bytes. */
const shared = new WeakSet<object>()

/** Starts `child`. If the runtime has to do that instead, returns the cause and leaves the child as it was. */
export function spawnContained(
  runtime: HostRuntime,
  child: ChildProcess,
  options: RuntimeOptions,
  call: Call,
): string | undefined {
  const stdio = readStdio(options?.stdio)
  const given = readProgram(options)
  if (stdio === undefined || given === undefined) return CAUSES.options
  const ipcFd = stdio.findIndex(({ ipc }) => ipc)
  if (ipcFd !== -1 && (options.serialization ?? 'json') !== 'json')
    return "on Bun and Deno, only IPC with serialization: 'json' is contained"
  if (ipcFd !== -1 && given.env.NODE_UNIQUE_ID !== undefined)
    return "on Bun and Deno, a cluster's workers need the runtime's own IPC"
  const program = runtime.prepare(given, options)
  if (typeof program === 'string') return program

  const envPairs = toPairs(program.env).filter((pair) => ipcFd === -1 || !pair.startsWith('NODE_CHANNEL_'))
  if (ipcFd !== -1) envPairs.push(`NODE_CHANNEL_FD=${ipcFd}`, 'NODE_CHANNEL_SERIALIZATION_MODE=json')
  for (const entry of stdio) if (entry.type === 'pipe') entry.handle = descriptorHolder()
  const driver = new Driver(child, call)
  const errno = driver.handle.spawn({ ...options, file: program.file, args: program.args, envPairs, stdio })
  if (errno !== 0) {
    for (const { handle } of stdio) if (handle && handle.fd !== -1) addon().closeDescriptor(handle.fd)
    if (call.restrictions?.failure) throw call.restrictions.failure
    // The fault may be the restrictions' doing, and then the runtime would run the program without them.
    if (isProgramFault(errno) && !call.restrictions) return CAUSES.start
  }
  assign(child, { spawnfile: program.file, spawnargs: program.args })
  if (errno !== 0) driver.fail(errno, program)
  else {
    driver.attach(runtime, stdio)
    runtime.afterSpawn?.(child, options)
  }
  return undefined
}

function readProgram(options: RuntimeOptions | undefined): Program | undefined {
  const { file, args = [], env, envPairs } = options ?? {}
  if (typeof file !== 'string' || !Array.isArray(args) || !Array.isArray(envPairs ?? [])) return undefined
  return { file, args: args.map(String), env: envPairs ? fromPairs(envPairs) : (env ?? process.env) }
}

/** Stands in for Node's pipe object, which is given the host's end of the pair. */
function descriptorHolder(): NonNullable<Entry['handle']> {
  return {
    fd: -1,
    open(fd) {
      this.fd = fd
      return 0
    },
  }
}

class Driver {
  readonly handle: ContainedHandle
  readonly #child: ChildProcess
  readonly #call: Call
  #exited = false
  /** `close` waits for the exit, for every stream but stdin, and for the IPC channel. */
  #closesNeeded = 1

  constructor(child: ChildProcess, call: Call) {
    this.#child = child
    this.#call = call
    // There is no native handle to fall back to. The contained one takes only `onexit` from this.
    const original = { onexit: (code: number | null, signal: string) => this.#onExit(code, signal) }
    this.handle = new ContainedHandle(child, original as ProcessHandle, call)
  }

  /** Gives a child that has started its streams and its methods. */
  attach(runtime: HostRuntime, entries: Entry[]): void {
    const { handle } = this
    const child = this.#child
    let channel: Channel | undefined
    const stdio = entries.map(({ handle: holder, ipc, stream }, fd) => {
      if (stream && !('fd' in stream)) {
        shared.add(stream)
        stopReading(stream)
      }
      if (holder === undefined) return null
      if (!ipc) return this.#adopt(runtime.openSocket(holder.fd, { allowHalfOpen: true }), fd)
      channel = this.#connect(runtime, holder.fd)
      return null
    })
    const [stdin, stdout, stderr] = stdio
    assign(child, { pid: handle.pid, stdin, stdout, stderr, stdio })
    const kill = (signal?: NodeJS.Signals | number): boolean => this.#kill(signal)
    assign(child, { kill, ref: () => handle.ref(), unref: () => handle.unref() }, false)
    extendContained(child, handle, this.#call)
    const { onexit } = handle
    handle.onexit = (code, signal) => {
      // The child's last messages are emitted on ticks, and `exit` comes after them.
      channel?.poll()
      nextTick(onexit, code, signal)
    }
    nextTick(() => child.emit('spawn'))
  }

  /** Reports a start that failed for want of a resource, such as descriptors. */
  fail(errno: number, { file, args }: Program): void {
    const child = this.#child
    assign(child, { stdin: null, stdout: null, stderr: null, stdio: [null, null, null], exitCode: errno })
    assign(child, { kill: () => false, ref: noop, unref: noop }, false)
    extendUncontained(child, this.#call)
    nextTick(() => child.emit('error', spawnError(errno, 'spawn', file, args)))
    nextTick(() => child.emit('close', errno, null))
  }

  #adopt(socket: Socket, fd: number): Socket {
    if (fd === 0) {
      // Node never reads a child's stdin, so it does not hear of input that the child left unread.
      const { destroy } = socket
      const quietly = (error?: NodeJS.ErrnoException): Socket =>
        destroy.call(socket, error?.syscall === 'read' ? undefined : error)
      assign(socket, { destroy: quietly }, false)
      socket.readable = false
      return socket
    }
    this.#closesNeeded++
    return socket.once('end', () => socket.end()).once('close', () => this.#maybeClose())
  }

  #connect(runtime: HostRuntime, descriptor: number): Channel {
    const child = this.#child
    const channel = new Channel(child, descriptor, runtime, () => this.#maybeClose())
    this.#closesNeeded++
    assign(child, { channel, send: channel.send.bind(channel), disconnect: () => channel.disconnect() })
    Object.defineProperty(child, 'connected', { get: () => channel.connected, configurable: true })
    return channel
  }

  #kill(signal: NodeJS.Signals | number = 'SIGTERM'): boolean {
    const child = this.#child
    const number =
      typeof signal === 'string' ? constants.signals[signal.toUpperCase() as NodeJS.Signals] : signal
    if (number !== 0 && check.nameOfSignal(number) === undefined)
      throw nodeError('ERR_UNKNOWN_SIGNAL', `Unknown signal: ${signal}`, {}, TypeError)
    if (this.#exited) return false
    const errno = this.handle.kill(number)
    if (errno === 0) assign(child, { killed: true })
    if (errno === errnoOf('EPERM'))
      child.emit('error', nodeError('EPERM', 'kill EPERM', { errno, syscall: 'kill' }))
    return errno === 0
  }

  #onExit(code: number | null, signal: string): void {
    const child = this.#child
    this.#exited = true
    assign(child, signal ? { signalCode: signal } : { exitCode: code })
    child.stdin?.destroy()
    this.handle.close()
    // Output that nobody reads is discarded, so that `close` can come.
    nextTick(() => {
      for (const stream of child.stdio.slice(1) as (Socket | null)[])
        if (stream?.readable && !shared.has(stream)) stream.resume()
    })
    child.emit('exit', child.exitCode, child.signalCode)
    this.#maybeClose()
  }

  #maybeClose(): void {
    const child = this.#child
    if (--this.#closesNeeded === 0) child.emit('close', child.exitCode, child.signalCode)
  }
}

/** By definition, since the runtime's class has getters without setters for some of these names. */
function assign(target: object, values: object, enumerable = true): void {
  for (const [key, value] of Object.entries(values))
    Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true })
}
