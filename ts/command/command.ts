// A command as the host sees it: the engine's events change its state and settle its promises.

import { AsyncResource } from 'node:async_hooks'
import type { EndedBy, Outcome, Port, ProcessInfo, RefusedConnection, TreeUsage, Usage } from '../../index.js'
import type { Listener, EngineClient } from '../engine/client.ts'
import { finishReleaseAtExit, signalFor } from '../engine/windows.ts'
import type { CommandEvent } from '../native/events.ts'
import type { NativeReader } from '../native/types.ts'
import { codedError, fromFailure } from '../protocol/errors.ts'
import type { Answer, Confine, Question, Request } from '../protocol/wire.ts'
import * as check from '../spec/check.ts'
import type { CheckedSpec } from '../spec/command.ts'
import { confinedCommands } from '../spec/confine.ts'
import { deferred, noop, onAbort, type Deferred } from '../support/async.ts'
import { Queue } from '../support/queue.ts'
import { nextTick } from '../support/timers.ts'
import { isTraced, trace, type Topic } from '../support/trace.ts'
import { hostEnvironment } from './environment.ts'
import { observers } from './observers.ts'
import { Proof } from './proof.ts'
import {
  afterClose,
  afterExit,
  afterResult,
  afterStart,
  afterTermination,
  endedByOf,
  resultOf,
  rootOf,
  STARTING,
  type Cause,
  type State,
} from './state.ts'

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

  #state = STARTING
  readonly #started = deferred<number>()
  readonly #exited = deferred<Outcome>()
  readonly #done = deferred<Outcome>()
  readonly #closed = deferred()
  /** The engine answers questions in the order in which they were asked. */
  readonly #answers = new Queue<Deferred<Answer>>()
  readonly #leftoversPolicy: CheckedSpec['spec']['leftovers']
  readonly #chooseLeftovers: CheckedSpec['chooseLeftovers']
  #watchers: Set<() => void> | undefined
  /** The names that the command has not inherited, if its start is traced. */
  #droppedEnv: string[] | undefined
  /** What the tree has used in all. It comes with the proof. */
  #finalUsage: TreeUsage | undefined
  /** What its proxy has turned down in all, which also comes with the proof. It is not set without a proxy. */
  #refused: RefusedConnection[] | undefined
  /** The protected paths that came to exist in its time, as told with the proof. It is not set without such rules. */
  #appeared: string[] | undefined
  #stopWatchingSignal = noop
  /** Called after the last event. It saves the runtime the cost of making `closed` for every command. */
  onClosed = noop

  constructor(client: EngineClient, checked: CheckedSpec) {
    this.client = client
    this.id = client.register(this)
    this.argv = checked.shownArgv ?? checked.spec.program.argv
    this.tag = checked.tag
    this.proof = new Proof(client)
    this.#leftoversPolicy = checked.spec.leftovers
    this.#chooseLeftovers = checked.chooseLeftovers
  }

  /** Sends the command to the engine, and returns the collector behind each descriptor. */
  protected launch({ spec, signal, baseEnv }: CheckedSpec): (NativeReader | null | undefined)[] {
    const { client } = this
    if (signal?.aborted) {
      this.#beginTermination('abort')
      this.#cancel(signal.reason)
      this.#enter(afterClose(this.#state))
      nextTick(() => client.withdraw(this.id))
      return []
    }
    const inherits = spec.program.env.inherit && client.link === undefined
    const isStartTraced = isTraced('start')
    if (isStartTraced) spec.listDroppedEnv = true
    const readers = client.start(this.id, spec, baseEnv ?? (inherits ? hostEnvironment() : ''))
    this.#stopWatchingSignal = onAbort(signal, () => this.terminateWith('SIGTERM', 'abort'))
    if (spec.program.confine) this.#enterConfinement(spec.program.confine)
    if (this.#leftoversPolicy === 'release') client.link?.onRelease?.()
    if (client.link !== undefined || isStartTraced) client.announceStart(this.id, true)
    this.updateHold()
    if (spec.attach === undefined) for (const observer of observers.values()) observer(this)
    return readers
  }

  #enterConfinement({ shared, privateNetwork, hide, readOnly }: Confine): void {
    if (shared !== undefined || hide?.length || readOnly?.length) this.#appeared = []
    if (shared !== undefined || privateNetwork?.domains) this.#refused = []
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
    return this.#state.intent.type === 'terminate'
  }

  get released(): boolean {
    return this.#state.intent.type === 'release'
  }

  get referenced(): boolean {
    return this.#state.referenced
  }

  terminate(): void {
    this.terminateWith('SIGTERM')
  }

  /** Like `terminate`, but sends `signal` in place of the TERM. */
  terminateWith(signal: string, cause: Cause = 'terminate'): void {
    if (this.proof.given) return
    this.#beginTermination(cause)
    this.proof.retry()
    this.request({ type: 'terminate', signal, cause: cause === 'leftovers' ? 'cleanup' : 'request' })
  }

  async waitForExit(signal?: AbortSignal): Promise<boolean> {
    return this.proof.wait(check.optional(check.abortSignal, signal, 'signal'))
  }

  kill(signal: NodeJS.Signals, options: { tree?: boolean | undefined } = {}): void {
    const tree =
      check.optional(check.flag, check.fields(options, 'options', ['tree']).tree, 'options.tree') ?? false
    this.request({ type: 'signal', signal: signalFor(this.client, signal, 'signal'), tree })
  }

  async processes(): Promise<ProcessInfo[]> {
    const answer = await this.ask({ type: 'processes' })
    const processes = answer.type === 'processes' ? answer.processes : []
    // An empty list would say that the tree is gone. Once its keeper is lost, only the proof may say that.
    if (processes.length === 0 && this.proof.loss) await this.proof.wait()
    return processes
  }

  async ports(): Promise<Port[]> {
    const answer = await this.ask({ type: 'ports' })
    if (answer.type !== 'ports') return []
    return answer.ports.map(({ isolated, ...port }) => (isolated ? { ...port, isolated } : port))
  }

  async refusedConnections(): Promise<RefusedConnection[]> {
    const answer = this.#refused && (await this.ask({ type: 'refusedConnections' }))
    return answer?.type === 'refusedConnections'
      ? answer.connections
      : (this.#refused ?? []).map((each) => ({ ...each }))
  }

  async appeared(): Promise<string[]> {
    const answer = this.#appeared && (await this.ask({ type: 'appeared' }))
    return answer?.type === 'appeared' ? answer.paths : [...(this.#appeared ?? [])]
  }

  async treeUsage(): Promise<TreeUsage> {
    const answer = await this.ask({ type: 'usage' })
    if (answer.type === 'usage') return answer.usage
    if (this.#finalUsage) return { ...this.#finalUsage }
    // The accounts were lost with the keeper, or else the command never had a process.
    if (this.proof.loss) throw this.proof.loss
    return { cpuMs: 0, peakMemoryBytes: 0 }
  }

  /** Calls `watcher` now and at each change of the command's state. Returns the way to stop. */
  watch(watcher: () => void): () => void {
    const watchers = (this.#watchers ??= new Set()).add(watcher)
    watcher()
    return () => void watchers.delete(watcher)
  }

  async release(): Promise<void> {
    // A termination cannot be taken back.
    if (this.terminating || this.proof.given) return
    if (this.#state.phase === 'closed') throw this.proof.failure
    if (!this.released) {
      this.client.link?.onRelease?.()
      this.request({ type: 'release' })
      finishReleaseAtExit(this.client)
    }
    await this.client.await(this.#beginRelease().promise)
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

  /** Once the tree is gone, the answer to every question is `nothing`. */
  async ask(question: Question): Promise<Answer> {
    if (this.proof.given) return { type: 'nothing' }
    if (this.#state.phase === 'closed') throw this.proof.failure
    const pending = deferred<Answer>()
    this.#answers.push(pending)
    this.request({ type: 'ask', question })
    const answer = await this.client.await(pending.promise)
    if (answer.type === 'refused') throw fromFailure(answer.failure)
    return answer
  }

  receive(event: CommandEvent): void {
    const state = this.#state
    switch (event.type) {
      case 'started':
        this.#enter(afterStart(state, event.pid))
        this.#started.resolve(event.pid)
        return this.#trace('start')
      case 'droppedEnv':
        if (event.names.length > 0) this.#droppedEnv = event.names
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
      case 'timedOut':
        return this.#beginTermination('timeout')
      case 'wentIdle':
        return this.#beginTermination('idle')
      case 'overLimit':
        return this.#beginTermination(event.limit)
      case 'used':
        this.#finalUsage = event.usage
        return
      case 'appeared':
        this.#appeared = event.paths
        return
      case 'refused':
        this.#refused = event.connections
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
        if (this.#leftoversPolicy === 'terminate' && !this.released) this.#beginTermination('leftovers')
        if (this.#chooseLeftovers) this.#handleLeftovers(this.#chooseLeftovers, event.leftovers)
        if (this.readError) return this.#done.reject(this.readError)
        return this.#done.resolve({ exitCode: exit.exitCode, signal: exit.signal })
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
        this.#beginTermination('lost')
        this.proof.loss = fromFailure(event.failure)
        return this.#fail(this.proof.loss)
      case 'gone':
        this.#stopWatchingSignal()
        this.proof.give()
        this.#tellWatchers()
        return this.#trace('proof')
      case 'answer':
        return this.#answers.shift()?.resolve(event.answer)
      case 'closed':
        return this.close(this.proof.loss)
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
    const { given, failure } = this.proof
    for (const pending of this.#answers.takeAll()) {
      if (given) pending.resolve({ type: 'nothing' })
      else pending.reject(failure)
    }
    const { intent } = this.#state
    if (intent.type === 'release') {
      if (given) intent.confirmed.resolve()
      else intent.confirmed.reject(failure)
    }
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
    if (this.#state.intent.type !== 'keep') return
    let policy: unknown
    try {
      // An empty list is no proof that the tree is gone, so that tree is terminated too.
      if (leftovers.length > 0) policy = choose([...leftovers])
    } catch {
      // When in doubt, nothing is left behind.
    }
    if (policy === 'release') this.release().catch(noop)
    else if (policy !== 'keep') this.terminateWith('SIGTERM', 'leftovers')
  }

  /** Tells the client whether this command keeps the event loop alive. */
  protected updateHold(): void {
    this.client.hold(this, this.referenced && !this.settled)
  }

  #isTerminatedBy(cause: Cause): boolean {
    const { intent } = this.#state
    return intent.type === 'terminate' && intent.causes.includes(cause)
  }

  #beginTermination(cause: Cause): void {
    const { intent } = this.#state
    if (intent.type === 'release') intent.confirmed.resolve()
    this.#enter(afterTermination(this.#state, cause))
  }

  /** Marks the tree as released, unless it already is. Returns the engine's confirmation. */
  #beginRelease(): Deferred<void> {
    const { intent } = this.#state
    if (intent.type === 'release') return intent.confirmed
    const confirmed = deferred()
    this.#stopWatchingSignal()
    this.#enter({ ...this.#state, intent: { type: 'release', confirmed }, referenced: false })
    return confirmed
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
    if (!isTraced(topic)) return
    const pid = rootOf(this.#state).pid ?? -1
    const subject = { id: this.id, pid, argv: this.argv, tag: this.tag, transport: this.client.link?.name }
    if (topic === 'exit') trace(topic, subject, { ...this.outcome, timedOut: this.timedOut })
    else if (topic === 'start' && this.#droppedEnv) trace(topic, subject, { droppedEnv: this.#droppedEnv })
    else trace(topic, subject)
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
