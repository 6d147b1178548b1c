// Gives a ChildProcess its contained handle, and the members that Node's does not have.

import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import type { Outcome } from '../../index.js'
import type { Contained } from '../../types/child-process.js'
import { codedError, isSurvivors } from '../protocol/errors.ts'
import { deferred, noop } from '../support/async.ts'
import { nextTick, settlesWithin, startTimer } from '../support/timers.ts'
import type { Call } from './child.ts'
import { replaceHandle } from './internals.ts'
import { ContainedHandle, usualName } from './process-handle.ts'

/** Contains a child that has been constructed and has not spawned yet. */
export function contain(child: ChildProcess, call: Call): void {
  if (isExtended(child)) return
  replaceHandle(child, (original) => {
    const handle = new ContainedHandle(child, original, call)
    extendContained(child, handle, call)
    return handle
  })
}

/** Gives a child the members that its contained handle makes possible. */
export function extendContained(child: ChildProcess, handle: ContainedHandle, call: Call): void {
  const exit = deferred<Outcome>()
  const { onexit } = handle
  handle.onexit = (status, signal) => {
    if (status !== null && status < 0)
      child.prependOnceListener('error', rejectAndRethrow(child, exit.reject))
    // Node emits `exit` from here, and a listener may throw.
    nextTick(() => exit.resolve({ exitCode: child.exitCode, signal: child.signalCode }))
    onexit(status, signal)
  }
  const failed = (): boolean => handle.pid === undefined
  const hasOwnKill = Object.hasOwn(child, 'kill')
  const command = (): NonNullable<ContainedHandle['command']> => {
    if (handle.command === undefined) throw uncontained()
    return handle.command
  }
  define(child, () => drained(child, exit.promise, call.graceMs, handle.command?.done), {
    terminate: () => void (handle.command ? handle.terminate() : child.kill()),
    waitForExit: async (signal) => {
      if (failed()) return true
      const gone = await command().waitForExit(signal)
      // The `exit` event waits for the child's output, and must still come before the proof.
      if (gone) await exit.promise
      return gone
    },
    processes: async () => (failed() ? [] : command().processes()),
    release: async () => {
      if (failed()) return
      child.unref()
      await command().release()
    },
  })
  extendKill(child, (signal, tree) => {
    // Over `maxBuffer`, Node destroys both streams and calls `kill` with the signal's number, and Deno
    // with its name. That has to be seen here, since after the child's exit it never reaches the handle.
    const cutOff = call.buffered && child.stdout?.destroyed && child.stderr?.destroyed
    const isLimit = typeof signal === 'number' || (hasOwnKill && signal !== undefined)
    if (cutOff && isLimit && usualName(signal) === handle.killSignal) handle.onLimit()
    const name = tree ? usualName(signal) : undefined
    if (name === undefined || failed()) return undefined
    if (handle.command === undefined) throw uncontained()
    const sent = handle.killTree(name)
    if (sent)
      Object.defineProperty(child, 'killed', {
        value: true,
        enumerable: true,
        writable: true,
        configurable: true,
      })
    return sent
  })
}

/** Gives a child of the runtime's own functions the same members, as far as they can work. */
export function extendUncontained(child: ChildProcess, { graceMs }: Call): void {
  if (isExtended(child)) return
  const exit = deferred<Outcome>()
  child.once('exit', (exitCode, signal) => exit.resolve({ exitCode, signal }))
  const failed = child.pid === undefined
  if (failed) child.prependOnceListener('error', rejectAndRethrow(child, exit.reject))
  const refuse = (): Promise<never> => Promise.reject(uncontained())
  define(child, () => drained(child, exit.promise, graceMs, undefined), {
    terminate() {
      if (!child.kill()) return
      child.once(
        'exit',
        startTimer(graceMs, () => child.kill('SIGKILL'), { ref: false }),
      )
    },
    // A child that never started has no tree, whoever tried to start it.
    waitForExit: async () => failed || refuse(),
    processes: async () => (failed ? [] : refuse()),
    release: async () => void (failed || child.unref()),
  })
  extendKill(child, (_, tree) => {
    if (tree && !failed) throw uncontained()
  })
}

/** True also for a child that another copy of this package has extended. */
function isExtended(child: ChildProcess): boolean {
  return Object.hasOwn(child, 'waitForExit')
}

const wantsDone = new WeakSet<ChildProcess>()

/** None is enumerable, and all can be overwritten: libraries copy children, and add members of their own. */
function define(
  child: ChildProcess,
  makeDone: () => Promise<Outcome>,
  methods: Omit<Contained, 'done'>,
): void {
  const set = (key: string, value: unknown): void =>
    void Object.defineProperty(child, key, { value, writable: true, configurable: true })
  for (const [key, method] of Object.entries(methods)) set(key, method)
  let done: Promise<Outcome> | undefined
  Object.defineProperty(child, 'done', {
    configurable: true,
    get() {
      wantsDone.add(child)
      if (done === undefined) (done = makeDone()).catch(noop)
      return done
    },
    set(value) {
      set('done', value)
    },
  })
}

/** A failed start rejects `done`. It stays an uncaught `error` event, unless `done` is in use. */
function rejectAndRethrow(child: ChildProcess, reject: (error: Error) => void): (error: Error) => void {
  const unheard = (): boolean => child.listenerCount('error') === 0 && !wantsDone.has(child)
  return (error) => {
    reject(error)
    if (unheard()) child.emit('error', error)
  }
}

async function drained(
  child: ChildProcess,
  exit: Promise<Outcome>,
  drainMs: number,
  kept: Promise<Outcome> | undefined,
): Promise<Outcome> {
  // A child that has outlasted KILL may never exit.
  const survived = kept?.catch((error: unknown) => (isSurvivors(error) ? Promise.reject(error) : undefined))
  const [outcome] = await Promise.all([exit, survived])
  // This rejects if the keeper was lost.
  await kept
  const open = [child.stdout, child.stderr].filter((stream) => stream?.destroyed === false)
  if (open.length > 0)
    await settlesWithin(Promise.all(open.map((stream) => stream && once(stream, 'close'))), drainMs)
  return outcome
}

/** Has `kill` go through `intercept`, which gives `undefined` to leave the call to the runtime. */
function extendKill(
  child: ChildProcess,
  intercept: (signal: NodeJS.Signals | number | undefined, tree: boolean) => boolean | undefined,
): void {
  // On Bun and Deno, a contained child has a `kill` of its own.
  const own = Object.hasOwn(child, 'kill') ? child.kill : undefined
  const kill = (signal?: NodeJS.Signals | number, options?: { tree?: unknown }): boolean =>
    intercept(signal, options?.tree === true) ??
    (own ?? Object.getPrototypeOf(child).kill).call(child, signal)
  Object.defineProperty(child, 'kill', { value: kill, writable: true, configurable: true })
}

function uncontained(): Error {
  return codedError('UNSUPPORTED', 'this child is not contained, so nothing is known of its tree')
}
