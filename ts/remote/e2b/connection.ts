// A link through the E2B SDK.
//
// Its output stream can drop, and what is printed while nobody listens is lost. Its input can come
// twice or out of order. Numbered packets mend both, so this file only has to keep trying.

import { performance } from 'node:perf_hooks'
import type { E2bOptions, E2bSandbox } from '../../../types/remote.js'
import { async, check, messageOf, requirePeer, timers } from '../../core.ts'
import type { LinkEvent } from '../../native/types.ts'
import type { Transport } from '../../runtime.ts'
import { bootstrapScript, executableFor } from '../bootstrap.ts'
import { Connection, makeTransport, token, type EndReport, type Settings } from '../connection.ts'
import { Sender } from './sender.ts'
import { SandboxStatus } from './status.ts'
import { nameOf, Stream, type Listeners } from './stream.ts'

const OLDEST_SDK = '2.52.0'
const MAX_UPLOADS = 3

/** An open stream keeps the host alive, so it is dropped once nothing has waited for this long. */
const IDLE_MS = 1000

/** A link with nothing on its far side is ended after this long, and the next call makes a new one. */
const UNUSED_MS = 5000

export function e2b(sandbox: E2bSandbox, options: E2bOptions = {}): Transport {
  const given = check.fields(options, 'options', ['leaseMs', 'user'])
  if (typeof sandbox?.commands?.sendStdin !== 'function')
    throw check.invalid('sandbox must be a Sandbox of the e2b SDK')
  requirePeer('the e2b transport', 'e2b', sdkVersion(sandbox), OLDEST_SDK)
  const user = check.optional(check.word, given.user, 'user')
  return makeTransport(
    'the E2B sandbox',
    given.leaseMs,
    (settings) => new E2bConnection(settings, sandbox, user),
  )
}

/** A project can hold several SDKs, so the version is read from the `User-Agent` that this sandbox sends. */
function sdkVersion(sandbox: object): string | undefined {
  const { connectionConfig } = sandbox as { connectionConfig?: { headers?: Record<string, string> } }
  return /^e2b-js-sdk\/(\S+)/.exec(connectionConfig?.headers?.['User-Agent'] ?? '')?.[1]
}

class E2bConnection extends Connection {
  readonly #sandbox: E2bSandbox
  readonly #user: { user?: string }
  readonly #status: SandboxStatus
  readonly #sender: Sender
  #stream: Stream | undefined
  #pid = -1
  #uploadWanted: string | undefined
  #farSideSilent = async.deferred()
  /** Set while the stream is dropped on purpose. Resolving it brings the stream back. */
  #parked: async.Deferred<void> | undefined
  #cancelIdleTimer = async.noop
  #waiting = false
  readonly #onBusy = new Set<() => void>()
  #usedAt = performance.now()
  #idle = false
  #lastError: unknown
  #seenPaused = false

  constructor(settings: Settings, sandbox: E2bSandbox, user: string | undefined) {
    super(settings, undefined)
    this.#sandbox = sandbox
    this.#user = user === undefined ? {} : { user }
    this.#status = new SandboxStatus(sandbox, this.leaseMs)
    this.#sender = new Sender({
      commands: sandbox.commands,
      leaseMs: this.leaseMs,
      pid: () => this.#pid,
      isBusy: () => this.#isBusy,
      persist: (attempt) => this.#persist(attempt),
      // With no stream, taking input is the far side's only sign of life.
      onDelivered: () => this.#parked && this.session.native.feed(''),
    })
  }

  protected async run(): Promise<void> {
    // The call that opened this link has yet to say that it is waiting.
    await Promise.resolve()
    let stream = await this.#bootstrap()
    while (stream) {
      this.#armIdleTimer()
      const exited = await Promise.race([stream.over.promise, stream.spent.promise])
      if (exited) throw new Error("the far side's process has exited")
      if (exited === undefined) {
        // Older sandboxes can wedge if a stream is dropped in the middle of output.
        this.#farSideSilent = async.deferred()
        this.session.native.pause()
        await Promise.race([this.#farSideSilent.promise, stream.over.promise])
      }
      stream.close()
      if (this.#idle && this.state === 'open') await (this.#parked = async.deferred()).promise
      this.#parked = undefined
      const onSubscribed = (): void => this.session.native.resume()
      stream = await this.#subscribe((options) => this.#sandbox.commands.connect(this.#pid, options), {
        onSubscribed,
      })
    }
  }

  /** Starting the script twice is harmless: a server that never hears from a host just exits. */
  async #bootstrap(): Promise<Stream | undefined> {
    const { nonce, leaseMs } = this
    for (let uploads = 0, upload = `upload-${token()}`; ;) {
      const script = bootstrapScript({ nonce, leaseMs, upload, fromStdin: false })
      const stream = await this.#subscribe((options) =>
        this.#sandbox.commands.run(script, { ...options, ...this.#user, background: true, stdin: true }),
      )
      if (stream === undefined) return undefined
      this.#pid = stream.pid
      const exited = await Promise.race([stream.over.promise, this.opened.promise])
      this.session.deliver()
      if (this.state === 'open') return stream
      stream.close()
      if (this.ending.aborted) return undefined

      const [, arch = '', folder] = /^upload (\S+) (.+)$/.exec(this.#uploadWanted ?? '') ?? []
      const executable = executableFor(arch)
      this.#uploadWanted = undefined
      if (executable === undefined) {
        if (exited) throw new Error("the far side's shell has exited")
        await timers.pause(50)
        continue
      }
      if (++uploads > MAX_UPLOADS) throw new Error(`the upload to ${folder} has failed ${MAX_UPLOADS} times`)
      // Uploads overwrite in place, so each has a name of its own. The script checks and renames it.
      upload = `upload-${token()}`
      await this.#sandbox.files
        .write(`${folder}/${upload}`, new Uint8Array(executable.bytes).buffer, {
          ...this.#user,
          signal: this.ending,
        })
        .catch((error: unknown) => {
          this.#lastError = error
        })
    }
  }

  async #subscribe(
    subscribe: Parameters<typeof Stream.open>[0],
    more?: Partial<Listeners>,
  ): Promise<Stream | undefined> {
    const listeners: Listeners = {
      onStdout: (text) => this.session.native.feed(text),
      onStderr: (text) => this.noteStrayOutput(text),
      ...more,
    }
    this.#stream = await this.#persist(() => Stream.open(subscribe, listeners, this.ending))
    if (!this.ending.aborted || this.#stream === undefined) return this.#stream
    // The link ended while this request was under way. A script that it started must not stay.
    this.#stream.close()
    if (this.#stream.pid !== this.#pid) void this.#closeFarSide(this.#stream.pid)
    return undefined
  }

  /** Tries until it works, or until the link has ended, as it will when the lease runs out. */
  async #persist<T>(attempt: () => Promise<T>): Promise<T | undefined> {
    for (let ms = 20; !this.ending.aborted; ms = Math.min(2 * ms, 1000, this.leaseMs / 8)) {
      if (!this.#isBusy && !(await this.#mayContactSandbox())) {
        await this.#unlessBusy(timers.pause(ms))
        continue
      }
      try {
        return await attempt()
      } catch (error) {
        if (this.ending.aborted) break
        this.#lastError = error
        if (nameOf(error) === 'NotFoundError') this.cut("the far side's process has exited")
        else if (nameOf(error) === 'AuthenticationError') this.cut('the sandbox has refused the credentials')
        else if (await this.#status.isGone()) this.cut('the sandbox is gone')
      }
      await timers.pause(ms)
    }
    return undefined
  }

  /** Whether a caller is waiting for the far side. Only then may a request wake a paused sandbox. */
  get #isBusy(): boolean {
    return this.#waiting && this.session.usable
  }

  /** Whether ending the link would lose nothing: no tree, and no spill file that anyone can still use. */
  get #isUnused(): boolean {
    return this.session.isEmpty && !(this.session.hasSpilled && this.session.usable)
  }

  /** Any request wakes a paused sandbox that resumes automatically, so an idle link asks the API first. */
  async #mayContactSandbox(): Promise<boolean> {
    const paused = await this.#unlessBusy(this.#status.isPaused())
    if (paused && this.#isUnused) this.cut('the sandbox is paused')
    this.#seenPaused = paused === true
    return !paused && !this.ending.aborted
  }

  /** Waits for `promise`, but gives `undefined` as soon as a caller starts to wait for the far side. */
  async #unlessBusy<T>(promise: Promise<T>): Promise<T | undefined> {
    const result = async.deferred<T | undefined>()
    const interrupt = (): void => result.resolve(undefined)
    this.#onBusy.add(interrupt)
    if (this.#isBusy) interrupt()
    void promise.then(result.resolve)
    return result.promise.finally(() => this.#onBusy.delete(interrupt))
  }

  protected onScriptMessage(message: string): void {
    this.#uploadWanted = message
  }

  override receive(event: LinkEvent): void {
    if (event.type === 'paused') return this.#farSideSilent.resolve()
    if (event.type !== 'send') return super.receive(event)
    if (this.ending.aborted) return
    // Heartbeats come through here, which makes it the place to look after the link.
    const now = performance.now()
    if (this.#waiting || !this.#isUnused) this.#usedAt = now
    if (now - this.#usedAt > UNUSED_MS) return this.cut('nothing has used it for a while')
    this.#sender.send(event.bytes)
    if (this.#parked && !this.session.isEmpty) this.#unpark()
    else if (this.#stream && now - this.#stream.heardAt > this.leaseMs / 2) this.#stream.close()
  }

  onDemand(waiting: boolean): void {
    this.#waiting = waiting
    this.#usedAt = performance.now()
    if (waiting) this.#unpark()
    if (this.#isBusy) for (const interrupt of this.#onBusy) interrupt()
    this.#armIdleTimer()
  }

  #unpark(): void {
    this.#idle = false
    this.#parked?.resolve()
  }

  #armIdleTimer(): void {
    this.#cancelIdleTimer()
    if (this.#waiting) return
    const dropStream = (): void => {
      this.#idle = true
      this.#stream?.spent.resolve()
    }
    this.#cancelIdleTimer = timers.startTimer(IDLE_MS, dropStream, { ref: false })
  }

  protected async cleanUp(orderly: boolean): Promise<EndReport> {
    this.#sender.close()
    this.#stream?.close()
    this.#unpark()
    if (orderly) return { details: [] }
    void this.#closeFarSide(this.#pid)
    const details = [
      this.#seenPaused && 'the sandbox is paused',
      this.#lastError !== undefined && `last error: ${messageOf(this.#lastError)}`,
    ]
    return { details, proven: !this.session.isEmpty && !this.closedEarly && (await this.#status.isGone()) }
  }

  /** EOF makes the far side end its trees now. If it does not get there, the lease does the same later. */
  async #closeFarSide(pid: number): Promise<void> {
    if (pid <= 0 || (await this.#status.isPaused())) return
    await this.#sandbox.commands.closeStdin(pid, { requestTimeoutMs: 1000 }).catch(async.noop)
  }
}
