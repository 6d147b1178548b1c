// A command as the host sees it: the engine's events change its state and settle its promises.

import { AsyncResource } from 'node:async_hooks'
import type { EndedBy, Outcome, Port, ProcessInfo, RefusedConnection, TreeUsage, Usage } from '../../index.js'
import type { Listener, EngineClient } from '../engine/client.ts'
import { hostEnvironment } from '../engine/environment.ts'
import { finishReleaseAtExit, signalFor } from '../engine/windows.ts'
import type { CommandEvent } from '../native/events.ts'
import type { NativeReader } from '../native/types.ts'
import { codedError, fromFailure } from '../protocol/errors.ts'
import type { Answer, Cause, Confine, Question, Request } from '../protocol/wire.ts'
import * as check from '../spec/check.ts'
import type { CheckedSpec } from '../spec/command.ts'
import { confinedCommands } from '../spec/confine.ts'
import { deferred, noop, onAbort, type Deferred } from '../support/async.ts'
import { nextTick, nextTurn } from '../support/timers.ts'
import { isTraced, type Topic } from '../support/trace.ts'
import { observers } from './observers.ts'
import { Proof } from './proof.ts'
import { Questions } from './questions.ts'
import {
  afterClose,
  afterExit,
  afterResult,
  afterStart,
  endedByOf,
  resultOf,
  rootOf,
  STARTING,
  type Fate,
  type State,
} from './state.ts'
import { traceCommand } from './tracing.ts'

/** The outcome of a command that was called off before it could run. */
const CANCELLED: Outcome = { exitCode: null, signal: 'SIGTERM' }

/** A command without its streams. Subclasses add those by extending `receive`. */
export class Command implements Listener {
  readonly tag: string | undefined

  // These are not part of the public `Handle`.
  readonly client: EngineClient
  readonly id: number
  readonly argv: readonly string[]
  readonly proof: Proof
  /** The async context of the code that started the command, in which its events are handled. */
  readonly context = new AsyncResource('SPAWNKEEP_COMMAND')
  /** Set if one of the outputs could not be read to its end. */
  readError: Error | undefined
  droppedEnv: string[] | undefined

  #state = STARTING
  readonly #started = deferred<number>()
  readonly #exited = deferred<Outcome>()
  readonly #done = deferred<Outcome>()
  readonly #closed = deferred()
  readonly #questions: Questions
  #chooseLeftovers: CheckedSpec['chooseLeftovers']
  #watchers: Set<() => void> | undefined
  #stopWatchingSignal = noop
  /** Called after the last event. It saves the runtime the cost of making `closed` for every command. */
  onClosed = noop

  constructor(client: EngineClient, argv: readonly string[], tag?: string) {
    this.client = client
    this.id = client.register(this)
    this.argv = argv
    this.tag = tag
    this.proof = new Proof(client)
    this.#questions = new Questions(client, this.id, this.proof)
  }

  /** Sends the command to the engine, and returns the collector behind each descriptor. */
  protected launch({
    spec,
    signal,
    baseEnv,
    chooseLeftovers,
  }: CheckedSpec): (NativeReader | null | undefined)[] {
    const { client } = this
    if (signal?.aborted) {
      this.#noteRequest('abort')
      this.#cancel(signal.reason)
      this.#enter(afterClose(this.#state))
      nextTick(() => client.withdraw(this.id))
      return []
    }
    const inherits = spec.program.env.inherit && client.link === undefined
    const isStartTraced = isTraced('start')
    if (isStartTraced) spec.listDroppedEnv = true
    spec.window ??= client.window
    this.#chooseLeftovers = chooseLeftovers
    const readers = client.start(this.id, { command: spec }, baseEnv ?? (inherits ? hostEnvironment() : ''))
    this.#stopWatchingSignal = onAbort(signal, () => this.terminateWith('SIGTERM', 'abort'))
    if (spec.program.confine) this.#enterConfinement(spec.program.confine)
    if (spec.leftovers === 'release') client.link?.onRelease?.()
    if (client.link !== undefined || isStartTraced) client.announceStart(this.id, true)
    this.updateHold()
    for (const observer of observers.values()) observer(this)
    return readers
  }

  #enterConfinement({ shared, privateNetwork, hide = [], readOnly = [] }: Confine): void {
    this.#questions.hasProxy = shared !== undefined || privateNetwork?.domains !== undefined
    this.#questions.hasProtections = shared !== undefined || hide.length + readOnly.length > 0
    const commands = shared === undefined ? undefined : confinedCommands.get(shared)?.add(this)
    if (commands) void this.closed.then(() => commands.delete(this))
  }

  get started(): Promise<number> {
    if (this.#state.phase === 'starting') this.client.announceStart(this.id, true)
    return this.#started.promise
  }

  get exited(): Promise<Outcome> {
    return this.#exited.promise
  }

  get done(): Promise<Outcome> {
    return this.#done.promise
  }

  /** Resolves after the last event. */
  get closed(): Promise<void> {
    return this.#closed.promise
  }

  /** Whether `done` has settled. */
  get settled(): boolean {
    return resultOf(this.#state) !== undefined
  }

  /** Whether the tree is gone, or nothing more will be heard of it. */
  get hasEnded(): boolean {
    return this.proof.given || this.#state.phase === 'closed'
  }

  get pid(): number {
    return this.pidWithin()
  }

  /** Like `pid`, but gives -1 for a start that has stalled for `timeoutMs`. */
  pidWithin(timeoutMs?: number): number {
    if (this.client.link === undefined) this.waitForStart(timeoutMs)
    return rootOf(this.#state).pid ?? -1
  }

  /** Blocks until the start has succeeded or failed. Returns false if `timeoutMs` passes first. */
  protected waitForStart(timeoutMs?: number): boolean {
    while (this.#state.phase === 'starting') if (!this.client.deliverNext(this.id, timeoutMs)) return false
    return true
  }

  /** How the root ended, from the moment that it has. */
  get outcome(): Outcome | undefined {
    if (resultOf(this.#state)?.type === 'cancelled') return { ...CANCELLED }
    const { exit } = rootOf(this.#state)
    return exit && { exitCode: exit.exitCode, signal: exit.signal }
  }

  get usage(): Usage | undefined {
    const { exit } = rootOf(this.#state)
    return exit && { userMs: exit.userMs, systemMs: exit.systemMs, maxRssBytes: exit.maxRssBytes }
  }

  get leftovers(): ProcessInfo[] {
    const result = resultOf(this.#state)
    return result?.type === 'exited' ? result.leftovers : []
  }

  get endedBy(): EndedBy | undefined {
    return endedByOf(this.#state)
  }

  get timedOut(): boolean {
    return this.#isTerminatedBy('timeout') || this.#isTerminatedBy('idle')
  }

  get aborted(): boolean {
    return this.#isTerminatedBy('abort')
  }

  get terminating(): boolean {
    return this.#state.fate.reported.length + this.#state.fate.requested.length > 0
  }

  get released(): boolean {
    return this.#state.fate.release !== undefined && !this.terminating
  }

  get referenced(): boolean {
    return this.#state.referenced
  }

  /** Whether a forward to its tree keeps the event loop alive. */
  get holdsForwards(): boolean {
    return this.referenced
  }

  terminate(): void {
    this.terminateWith('SIGTERM')
  }

  /** Like `terminate`, but sends `signal` in place of the TERM. */
  terminateWith(signal: string, cause: Cause = 'terminate'): void {
    if (this.proof.given) return
    this.#noteRequest(cause)
    this.proof.retry()
    this.request({ type: 'terminate', signal, cause })
  }

  async waitForExit(signal?: AbortSignal): Promise<boolean> {
    return this.proof.wait(check.optional(check.abortSignal, signal, 'signal'))
  }

  kill(signal: NodeJS.Signals, options: { tree?: boolean | undefined } = {}): void {
    const tree =
      check.optional(check.flag, check.fields(options, 'options', ['tree']).tree, 'options.tree') ?? false
    this.request({ type: 'signal', signal: signalFor(this.client, signal, 'signal'), tree })
  }

  processes(): Promise<ProcessInfo[]> {
    return this.#questions.processes()
  }

  ports(): Promise<Port[]> {
    return this.#questions.ports()
  }

  refusedConnections(): Promise<RefusedConnection[]> {
    return this.#questions.refusedConnections()
  }

  appeared(): Promise<string[]> {
    return this.#questions.appeared()
  }

  treeUsage(): Promise<TreeUsage> {
    return this.#questions.treeUsage()
  }

  /** Calls `watcher` now and at each change of the command's state. Returns the way to stop. */
  watch(watcher: () => void): () => void {
    const watchers = (this.#watchers ??= new Set()).add(watcher)
    watcher()
    return () => void watchers.delete(watcher)
  }

  async release(): Promise<void> {
    if (this.proof.given) return
    if (this.#state.phase === 'closed') throw this.proof.failure
    const { requested } = this.#state.fate
    if (!this.terminating) {
      if (!this.released) {
        this.client.link?.onRelease?.()
        this.request({ type: 'release' })
        finishReleaseAtExit(this.client)
      }
      await this.client.await(this.#beginRelease().promise)
    }
    // A termination cannot be taken back, so that tree is seen to its end. Only the caller's own change of mind ends the wait.
    if (this.terminating && this.#state.fate.requested === requested) await this.proof.wait()
  }

  ref(): void {
    this.#enter({ ...this.#state, referenced: true })
  }

  unref(): void {
    this.#enter({ ...this.#state, referenced: false })
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.released) return
    this.terminate()
    await this.waitForExit()
  }

  request(request: Request): void {
    if (this.#state.phase !== 'closed') this.client.request(this.id, request)
  }

  ask(question: Question): Promise<Answer> {
    return this.#questions.ask(question)
  }

  receive(event: CommandEvent): void {
    const state = this.#state
    switch (event.type) {
      case 'started':
        this.#enter(afterStart(state, event.pid))
        this.#started.resolve(event.pid)
        return this.#trace('start')
      case 'droppedEnv':
        if (event.names.length > 0) this.droppedEnv = event.names
        return
      case 'failed':
        this.#fail(fromFailure(event.failure))
        return this.proof.give()
      case 'cancelled':
        return this.#cancel(
          this.timedOut
            ? codedError('ETIMEDOUT', 'the command timed out before it could start')
            : codedError('ECANCELED', 'the command was terminated before it could start'),
        )
      case 'outputEnded':
        if (event.failure) this.readError ??= fromFailure(event.failure)
        return
      case 'terminating':
        this.#noteReport(event.cause)
        if (event.cause === 'confinementLost')
          this.#fail(
            codedError(
              'KEEPER_LOST',
              "the warden or the gateway of the command's confinement has died, so its tree was killed",
            ),
          )
        return
      case 'escalated':
        return this.#trace('escalation')
      case 'exited':
        this.#enter(afterExit(state, event.exit))
        this.#exited.resolve({ exitCode: event.exit.exitCode, signal: event.exit.signal })
        return this.#trace('exit')
      case 'done': {
        if (state.phase !== 'draining') return
        const { pid, exit } = state
        this.#enter(afterResult(state, { type: 'exited', pid, exit, leftovers: event.leftovers }))
        if (this.#chooseLeftovers) this.#handleLeftovers(this.#chooseLeftovers, event.leftovers)
        if (this.readError) return this.#done.reject(this.readError)
        const resolve = (): void => this.#done.resolve({ exitCode: exit.exitCode, signal: exit.signal })
        return this.hasUnreadOutput() ? void nextTurn().then(resolve) : resolve()
      }
      case 'released':
        // This can confirm a release that a later `terminate()` has already overruled.
        if (!this.terminating) this.#beginRelease().resolve()
        return
      case 'survivors': {
        const error = survivorsError(event.processes)
        // The root has outlasted KILL, and may never exit. Nothing should wait for that.
        if (state.phase === 'starting' || state.phase === 'running') this.#fail(error)
        this.proof.deny(error)
        return this.updateHold()
      }
      case 'lost':
      case 'unproven':
        this.#noteReport('lost')
        this.proof.loss = fromFailure(event.failure)
        return this.#fail(this.proof.loss)
      case 'gone':
        this.#stopWatchingSignal()
        this.#questions.last = event
        state.fate.release?.resolve()
        this.proof.give()
        this.#tellWatchers()
        return this.#trace('proof')
      case 'answer':
        return this.#questions.takeAnswer(event.answer)
      case 'closed':
        return this.close(this.proof.loss)
      // Only a host that is exiting gets this, and it reads no more events.
      case 'leftRunning':
      // These are about streams, which only subclasses have.
      case 'output':
      case 'outputCut':
      case 'grew':
      case 'written':
      case 'transcribed':
      case 'screen':
      case 'screenRows':
      case 'screenChanged':
      case 'writesToFile':
        return
      default:
        // A new event does not compile until it has a case above.
        return event satisfies never
    }
  }

  abandon(error: Error, proven: boolean): void {
    if (!this.proof.given) this.#noteReport('lost')
    if (proven) this.proof.give()
    this.close(error)
  }

  /** Settles every promise that is still pending, since no event will follow. `error` says why, if the end was not orderly. */
  protected close(error: Error | undefined): void {
    this.#stopWatchingSignal()
    if (!this.settled || !this.proof.given) {
      const cause =
        error ?? codedError('TRANSPORT_LOST', 'the far side dropped the command without its proof')
      this.#fail(cause)
      this.proof.deny(cause, true)
    }
    this.#enter(afterClose(this.#state))
    this.#questions.close()
    if (this.proof.given) this.#state.fate.release?.resolve()
    else this.#state.fate.release?.reject(this.proof.failure)
    this.#closed.resolve()
    this.onClosed()
  }

  #enter(state: State): void {
    if (this.#state.phase === 'starting' && state.phase !== 'starting')
      this.client.announceStart(this.id, false)
    this.#state = state
    this.updateHold()
    this.#tellWatchers()
  }

  #tellWatchers(): void {
    if (this.#watchers) for (const watcher of this.#watchers) watcher()
  }

  #handleLeftovers(choose: (processes: ProcessInfo[]) => unknown, leftovers: ProcessInfo[]): void {
    if (this.terminating || this.released) return
    let policy: unknown
    try {
      // An empty list is no proof that the tree is gone, so that tree is terminated too.
      if (leftovers.length > 0) policy = choose([...leftovers])
    } catch {
      // When in doubt, nothing is left behind.
    }
    if (policy === 'release') this.release().catch(noop)
    else if (policy !== 'keep') this.terminateWith('SIGTERM', 'cleanup')
  }

  /** Whether bytes wait in a stream. `done` then gives their listener a turn first. */
  protected hasUnreadOutput(): boolean {
    return false
  }

  /** Tells the client whether this command keeps the event loop alive. */
  protected updateHold(): void {
    this.client.hold(this, this.referenced && !this.settled)
  }

  #isTerminatedBy(cause: Cause): boolean {
    const { reported, requested } = this.#state.fate
    return reported.includes(cause) || requested.includes(cause)
  }

  #changeFate(change: Partial<Fate>): void {
    this.#enter({ ...this.#state, fate: { ...this.#state.fate, ...change } })
  }

  #noteRequest(cause: Cause): void {
    const { requested, release } = this.#state.fate
    release?.resolve()
    if (!requested.includes(cause)) this.#changeFate({ requested: [...requested, cause] })
  }

  #noteReport(cause: Cause | 'lost'): void {
    const { reported, release } = this.#state.fate
    release?.resolve()
    this.#changeFate({ reported: [...reported, cause] })
  }

  /** Marks the tree as released, unless it already is. Returns the keeper's confirmation. */
  #beginRelease(): Deferred<void> {
    const { release = deferred() } = this.#state.fate
    this.#stopWatchingSignal()
    if (!this.released)
      this.#enter({ ...this.#state, fate: { ...this.#state.fate, release }, referenced: false })
    return release
  }

  /** Settles a command that never ran. `started` rejects with `reason`. */
  #cancel(reason: unknown): void {
    this.#enter(afterResult(this.#state, { type: 'cancelled' }))
    this.#started.reject(reason)
    this.#exited.resolve({ ...CANCELLED })
    this.#done.resolve({ ...CANCELLED })
    this.proof.give()
  }

  #fail(error: unknown): void {
    const { pid, exit } = rootOf(this.#state)
    this.#enter(afterResult(this.#state, { type: 'failed', error, pid, exit }))
    this.#started.reject(error)
    this.#exited.reject(error)
    this.#done.reject(error)
  }

  #trace(topic: Topic): void {
    traceCommand(topic, this, rootOf(this.#state).pid)
  }
}

function survivorsError(survivors: ProcessInfo[]): Error {
  const list = survivors.slice(0, 10).map(({ pid, argv }) => `${pid} (${argv.join(' ').slice(0, 80)})`)
  if (list.length === 0) list.push('its members cannot be listed')
  const more = survivors.length > list.length ? ` and ${survivors.length - list.length} more` : ''
  return Object.assign(codedError('SURVIVORS', `KILL did not end the tree: ${list.join(', ')}${more}`), {
    survivors,
  })
}
