// A command's life, as the host sees it: the promises that the engine's events settle.

import type { Outcome, ProcessInfo, Usage } from '../../types/seam.js'
import { deferred, noop, onAbort, type Deferred } from '../async.ts'
import { codedError, fromFailure } from '../errors.ts'
import type { Answer, CommandEvent, NativeReader, Question, Request } from '../native/types.ts'
import type { Listener, Session } from '../session.ts'
import * as check from '../spec/check.ts'
import type { Plan } from '../spec/command.ts'
import { isTraced, trace, type Subject } from '../trace.ts'
import { hostEnvironment } from './environment.ts'
import { Proof } from './proof.ts'

/** By name. Each is called as a command is made, while the code that starts it is on the stack. */
export const observers = new Map<string, (command: Command) => void>()

/** Everything but the streams, which subclasses add by extending `receive`. */
export class Command implements Listener {
  readonly tag: string | undefined
  readonly done: Promise<Outcome>
  timedOut = false
  usage: Usage | undefined

  // The rest is for this package only.
  readonly session: Session
  readonly id: number
  readonly argv: readonly string[]
  readonly proof: Proof
  /** Resolves after the last event. */
  readonly closed: Promise<void>
  /** How the root ended, from the moment that it has. */
  outcome: Outcome | undefined
  leftovers: ProcessInfo[] = []
  terminating = false
  aborted = false
  released = false
  referenced = true

  readonly #started = deferred<number>()
  readonly #done = deferred<Outcome>()
  readonly #closed = deferred()
  readonly #answers: Deferred<Answer>[] = []
  readonly #policy: Plan['spec']['leftovers']
  #phase: 'starting' | 'running' | 'settled' = 'starting'
  #isClosed = false
  #pid = -1
  #holding = false
  #startIsAwaited = false
  #release: Deferred<void> | undefined
  #lost: Error | undefined
  #stopListening = noop

  constructor(session: Session, plan: Plan) {
    this.session = session
    this.id = session.register(this)
    this.argv = plan.spec.program.argv
    this.tag = plan.tag
    this.done = this.#done.promise
    this.closed = this.#closed.promise
    this.proof = new Proof(session)
    this.#policy = plan.spec.leftovers
  }

  /** Sends the command to the engine, and returns the collector behind each descriptor. */
  protected launch({ spec, signal, base }: Plan): (NativeReader | null)[] {
    if (signal?.aborted) {
      this.aborted = true
      this.outcome = { exitCode: null, signal: 'SIGTERM' }
      this.#done.resolve(this.outcome)
      this.#fail(signal.reason)
      this.proof.give()
      this.#isClosed = true
      process.nextTick(() => this.session.withdraw(this.id))
      return []
    }
    const inherits = spec.program.env.inherit && this.session.link === undefined
    const readers = this.session.start(this.id, spec, base ?? (inherits ? hostEnvironment() : ''))
    this.#stopListening = onAbort(signal, () => {
      this.aborted = true
      this.terminate()
    })
    if (this.#policy === 'release') this.session.link?.onRelease?.()
    this.#awaitStart(this.session.link !== undefined || isTraced('start'))
    this.#updateHold()
    for (const observer of observers.values()) observer(this)
    return readers
  }

  get started(): Promise<number> {
    this.#awaitStart(this.#phase === 'starting')
    return this.#started.promise
  }

  get pid(): number {
    if (this.#phase === 'starting' && this.session.link === undefined) this.session.deliverNext(this.id)
    return this.#pid
  }

  terminate(): void {
    this.terminateWith('SIGTERM')
  }

  /** `terminate`, with another signal before the grace. */
  terminateWith(signal: string): void {
    if (this.proof.given) return
    this.terminating = true
    this.proof.retry()
    this.request({ type: 'terminate', signal })
  }

  async waitForExit(signal?: AbortSignal): Promise<boolean> {
    return this.proof.wait(check.optional(check.abortSignal, signal, 'signal'))
  }

  kill(signal: NodeJS.Signals, options: { tree?: boolean | undefined } = {}): void {
    const tree =
      check.optional(check.flag, check.fields(options, 'options', ['tree']).tree, 'options.tree') ?? false
    this.request({ type: 'signal', signal: check.signalName(signal, 'signal'), tree })
  }

  async processes(): Promise<ProcessInfo[]> {
    const answer = await this.ask({ type: 'processes' })
    return answer.type === 'processes' ? answer.processes : []
  }

  async release(): Promise<void> {
    // A termination cannot be taken back.
    if (this.terminating || this.proof.given) return
    if (this.#isClosed) throw this.proof.failure
    if (this.#release === undefined) {
      this.#release = deferred()
      this.session.link?.onRelease?.()
      this.request({ type: 'release' })
      this.#letGo()
    }
    return this.session.await(this.#release.promise)
  }

  ref(): void {
    this.referenced = true
    this.#updateHold()
  }

  unref(): void {
    this.referenced = false
    this.#updateHold()
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.released) return
    this.terminate()
    await this.waitForExit()
  }

  request(request: Request): void {
    if (!this.#isClosed) this.session.request(this.id, request)
  }

  /** Once the tree is gone, the answer to every question is `nothing`. */
  async ask(question: Question): Promise<Answer> {
    if (this.proof.given) return { type: 'nothing' }
    if (this.#isClosed) throw this.proof.failure
    const pending = deferred<Answer>()
    this.#answers.push(pending)
    this.request({ type: 'ask', question })
    const answer = await this.session.await(pending.promise)
    if (answer.type === 'refused') throw fromFailure(answer.failure)
    return answer
  }

  receive(event: CommandEvent): void {
    switch (event.type) {
      case 'started':
        this.#pid = event.pid
        this.#phase = 'running'
        this.#awaitStart(false)
        this.#started.resolve(event.pid)
        return trace('start', this.#subject())
      case 'failed':
        this.#fail(fromFailure(event.failure))
        return this.proof.give()
      case 'timedOut':
        this.timedOut = this.terminating = true
        return
      case 'escalated':
        return trace('escalation', this.#subject())
      case 'exited': {
        const { exitCode, signal, userMs, systemMs, maxRssBytes } = event.exit
        this.outcome = { exitCode, signal }
        this.usage = { userMs, systemMs, maxRssBytes }
        return trace('exit', this.#subject(), { exitCode, signal, timedOut: this.timedOut })
      }
      case 'done':
        if (this.outcome === undefined) return
        this.leftovers = event.leftovers
        this.terminating ||= this.#policy === 'terminate'
        this.#done.resolve({ ...this.outcome })
        return this.#settle()
      case 'released':
        this.#letGo()
        return this.#release?.resolve()
      case 'survivors':
        return this.proof.deny(survivorsError(event.processes))
      case 'lost':
        this.#lost = fromFailure(event.failure)
        this.terminating = true
        return this.#fail(this.#lost)
      case 'gone':
        this.#stopListening()
        this.proof.give()
        return trace('proof', this.#subject())
      case 'answer':
        return this.#answers.shift()?.resolve(event.answer)
      case 'closed':
        return this.close(this.#lost)
    }
  }

  abandon(error: Error, proven: boolean): void {
    if (proven) this.proof.give()
    this.close(error)
  }

  /** Settles all that is still open, as no event will. `error` is why, if the end was not orderly. */
  protected close(error: Error | undefined): void {
    this.#isClosed = true
    this.#stopListening()
    if (this.#phase !== 'settled' || !this.proof.given) {
      const cause =
        error ?? codedError('TRANSPORT_LOST', 'the far side dropped the command without its proof')
      this.#fail(cause)
      this.proof.deny(cause, true)
    }
    for (const pending of this.#answers.splice(0)) {
      if (this.proof.given) pending.resolve({ type: 'nothing' })
      else pending.reject(this.proof.failure)
    }
    if (this.proof.given) this.#release?.resolve()
    else this.#release?.reject(this.proof.failure)
    this.#closed.resolve()
  }

  #letGo(): void {
    this.released = true
    this.#stopListening()
    this.unref()
  }

  #fail(error: unknown): void {
    this.#started.reject(error)
    this.#done.reject(error)
    this.#settle()
  }

  #settle(): void {
    this.#phase = 'settled'
    this.#awaitStart(false)
    this.#updateHold()
  }

  #awaitStart(awaited: boolean): void {
    if (awaited !== this.#startIsAwaited) this.session.awaitStart(awaited ? 1 : -1)
    this.#startIsAwaited = awaited
  }

  #updateHold(): void {
    const wanted = this.referenced && this.#phase !== 'settled'
    if (wanted !== this.#holding) this.session.hold(wanted ? 1 : -1)
    this.#holding = wanted
  }

  #subject(): Subject {
    return { id: this.id, pid: this.#pid, argv: this.argv, tag: this.tag, transport: this.session.link?.name }
  }
}

function survivorsError(survivors: ProcessInfo[]): Error {
  const list = survivors.slice(0, 10).map(({ pid, argv }) => `${pid} (${argv.join(' ').slice(0, 80)})`)
  const more = survivors.length > list.length ? ` and ${survivors.length - list.length} more` : ''
  return Object.assign(codedError('SURVIVORS', `KILL did not end the tree: ${list.join(', ')}${more}`), {
    survivors,
  })
}
