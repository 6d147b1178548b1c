// Stands in for libuv's process handle inside a ChildProcess.

import { AsyncResource } from 'node:async_hooks'
import type { ChildProcess } from 'node:child_process'
import { constants } from 'node:os'
import type { Readable } from 'node:stream'
import type { CommandEvent } from '../native/events.ts'
import { addon } from '../native/load.ts'
import { errnoOf } from '../protocol/errors.ts'
import { MAX_MS, nameOfSignal } from '../spec/check.ts'
import { onAbort } from '../support/async.ts'
import { nextTick, nextTurn, startTimer } from '../support/timers.ts'
import { Child, toErrno, UNKNOWN_STATUS, type Call, type Status } from './child.ts'
import { discardHandle, readSpawnArguments, type ProcessHandle, type SpawnOptions } from './internals.ts'
import { isNode } from './recognise.ts'
import { warnUncontained } from './warning.ts'
import { introduceIpcPeer, obstacleOnWindows, pipeFor, signalToSend } from './windows.ts'

/** After one of these, a child that exits has been asked to, and what it leaves is terminated. */
const ENDING = new Set(['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGKILL'])

export class ContainedHandle implements ProcessHandle {
  pid: number | undefined
  onexit: ProcessHandle['onexit']
  command: Child | undefined
  readonly #child: ChildProcess
  readonly #original: ProcessHandle
  readonly #call: Call
  readonly #context = new AsyncResource('PROCESSWRAP')
  readonly #sent = new Set<string>()
  /** Set if Node's own handle had to be used after all. */
  #fallback: ProcessHandle | undefined
  #argumentCount = 0
  #detached = false
  #exited = false
  /** Whether the caller has used `terminate()`. */
  #terminated = false
  /** Whether `timeout`, `signal` or `maxBuffer` has taken effect, which ends the whole tree. */
  #overLimit = false

  constructor(child: ChildProcess, original: ProcessHandle, call: Call) {
    this.#child = child
    this.#original = original
    this.#call = call
    this.onexit = original.onexit
  }

  spawn(...args: unknown[]): number {
    const options = readSpawnArguments(args)
    const obstacle = options && obstacleOnWindows(options)
    if (options === undefined || obstacle !== undefined) {
      const cause = obstacle ?? 'this version of Node spawns in a way that spawnkeep does not know'
      this.#call.restrictions?.refuse(cause)
      warnUncontained(cause)
      this.#fallback = this.#original
      this.#fallback.onexit = this.onexit
      const errno = this.#fallback.spawn(...args)
      this.pid = this.#fallback.pid
      return errno
    }
    this.#argumentCount = args.length
    // Reading the default grace can throw, and that must not pass for an errno of the start.
    const call = { ...this.#call }
    try {
      this.command = this.#start(options, call)
    } catch (error) {
      return toErrno(error)
    }
    if (this.command.errno !== 0) return this.command.errno
    this.pid = this.command.pid
    // The timeout has passed during the start, so Node's own timer may never get to call `kill`.
    if (this.command.timedOut) Reflect.set(this.#child, 'killed', true)
    introduceIpcPeer(options, this.pid)
    this.#detached = options.detached === true
    this.#watchTimeout()
    return 0
  }

  /** Pipes are sockets, as under Node: they are duplex, and IPC passes handles over them. */
  #start(options: SpawnOptions, call: Call): Child {
    const childEnds: number[] = []
    const timeoutMs = this.#timeoutMs
    try {
      return new Child(
        options,
        call,
        (entry) => {
          const [ours, theirs] = pipeFor(entry)
          childEnds.push(theirs)
          entry.handle?.open(ours)
          return { type: 'host', fd: theirs, fresh: true }
        },
        (event) => this.#receive(event),
        timeoutMs === undefined ? undefined : { timeoutMs, signal: this.killSignal },
      )
    } finally {
      for (const fd of childEnds) addon().closeDescriptor(fd)
    }
  }

  /** The `timeout` option, as Node's timer will read it. */
  get #timeoutMs(): number | undefined {
    const { timeout } = this.#call
    if (typeof timeout !== 'number' || timeout <= 0) return undefined
    return timeout > MAX_MS ? 1 : timeout
  }

  /** Fires just ahead of Node's own timer, which then calls `kill`. */
  #watchTimeout(): void {
    if (this.#timeoutMs === undefined) return
    const cancel = startTimer(this.#timeoutMs, () => this.onLimit(), { ref: false })
    this.#child.once('close', cancel)
  }

  /** Node stops listening to the signal at the exit, although leftovers may still hold the streams. */
  #watchSignalUntilClose(): void {
    const { signal } = this.#call
    if (!signal || this.#child.stdio.every((stream) => !stream || stream.destroyed)) return
    const stop = onAbort(signal, () => this.onLimit())
    this.#child.once('close', stop)
    if (signal.aborted) this.onLimit()
  }

  terminate(): void {
    this.#terminated = true
    this.command?.terminate()
  }

  /** Called when `timeout`, `signal` or `maxBuffer` takes effect. */
  onLimit(): void {
    this.#overLimit = true
    if (this.#exited) this.command?.terminateWith(this.killSignal)
  }

  /** The name of the signal that limits send. */
  get killSignal(): string {
    return usualName(this.#call.killSignal) ?? 'SIGTERM'
  }

  kill(number: number): number {
    if (this.#fallback) return this.#fallback.kill(number)
    const { command, pid } = this
    if (command === undefined || pid === undefined) return errnoOf('ESRCH') as number
    const signal = signalToSend(nameOfSignal(number))
    if (signal === undefined && number !== 0) return errnoOf('EINVAL') as number
    if (signal !== undefined) {
      this.#sent.add(signal)
      this.#overLimit ||= this.#call.signal?.aborted === true
      // The keeper sends it, as only the parent knows that the id is still the child's.
      if (this.#overLimit && !command.terminating) command.terminateWith(signal)
      else command.request({ type: 'signal', signal, tree: false })
    }
    return isForbidden(pid) ? (errnoOf('EPERM') as number) : 0
  }

  /** Signals every member, also after the child's own exit. False if the tree is gone. */
  killTree(name: string): boolean {
    const { command } = this
    const signal = signalToSend(name)
    if (command === undefined || command.hasEnded || signal === undefined) return false
    this.#sent.add(signal)
    command.request({ type: 'signal', signal, tree: true })
    return true
  }

  ref(): void {
    this.#fallback?.ref()
    this.command?.ref()
    this.#updateHold()
    if (this.#detached && !this.command?.released)
      this.command?.request({ type: 'setReleased', released: false })
  }

  unref(): void {
    this.#fallback?.unref()
    this.command?.unref()
    this.#updateHold()
    if (this.#detached) this.command?.request({ type: 'setReleased', released: true })
  }

  close(): void {
    if (this.#fallback) this.#fallback.close()
    else if (isNode) discardHandle(this.#original, this.#argumentCount)
    this.#context.emitDestroy()
  }

  /**
   * As under Node, a child keeps the host alive until its `exit` event, even after `done` has been
   * rejected. The exception is a child that `terminate()` has failed to end: its caller has been told.
   */
  #updateHold(): void {
    const { command } = this
    const givenUp = this.#terminated && command?.proof.failure !== undefined
    command?.client.hold(this, command.referenced && this.pid !== undefined && !this.#exited && !givenUp)
  }

  #receive({ type }: CommandEvent): void {
    const { command } = this
    if (this.#exited || command === undefined || this.pid === undefined) return
    const status = command.status ?? (type === 'closed' ? UNKNOWN_STATUS : undefined)
    this.#exited = status !== undefined
    this.#updateHold()
    if (status === undefined) return
    if (this.#mayHaveUnreadOutput()) void this.#reportExitAfterOutput(command, status)
    else this.#reportExit(command, status)
  }

  /** Whether Node is still reading any of the child's pipes, or its IPC channel. */
  #mayHaveUnreadOutput(): boolean {
    const { channel, stdio } = this.#child
    return Boolean(channel) || stdio.some((stream, fd) => fd > 0 && (stream as Readable | null)?.readable)
  }

  /**
   * What a child wrote before its exit should be emitted before `exit`. libuv gets that order by
   * handling exits last in each poll. Here the exit comes by another route, and can overtake bytes
   * that are waiting in a pipe, so it is held back until the event loop has polled them.
   */
  async #reportExitAfterOutput(command: Child, status: Status): Promise<void> {
    await nextTurn()
    // The poll that has just ended may have begun before the last write. The next one cannot have.
    if (this.#mayHaveUnreadOutput()) await nextTurn()
    // On a tick of its own, so that a listener's exception is an uncaught one, and not a rejection.
    nextTick(() => this.#reportExit(command, status))
  }

  #reportExit(command: Child, { code, signal }: Status): void {
    if (this.#overLimit) command.terminate()
    else if (this.#sent.has(signal ?? '') || [...this.#sent].some((sent) => ENDING.has(sent)))
      command.terminateWith('SIGTERM', 'cleanup')
    if (this.#call.signal) nextTick(() => this.#watchSignalUntilClose())
    this.#context.runInAsyncScope(this.onexit, this, signal === null ? code : 0, signal ?? '')
  }
}

/** The name of a signal that is given as Node takes one, or `undefined` if there is no such signal. */
export function usualName(signal: unknown = 'SIGTERM'): string | undefined {
  const number =
    typeof signal === 'string' ? constants.signals[signal.toUpperCase() as NodeJS.Signals] : signal
  return nameOfSignal(number as number)
}

/** Whether the kernel would refuse the host a signal to `pid`. Signal 0 delivers nothing. */
function isForbidden(pid: number): boolean {
  try {
    return !process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM'
  }
}
