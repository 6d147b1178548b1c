// A link through the E2B SDK.
//
// Its output stream can drop, and what is printed while nobody listens is lost. Its input can come
// twice or out of order. Numbered packets mend both, so this file only has to keep trying.

import { performance } from 'node:perf_hooks'
import type { E2bOptions, E2bSandbox } from '../../../types/remote.js'
import type { LinkEvent } from '../../native/events.ts'
import type { Transport } from '../../runtime/runtime.ts'
import * as check from '../../spec/check.ts'
import { deferred, noop, type Deferred } from '../../support/async.ts'
import { requirePeer } from '../../support/peers.ts'
import { pause, startTimer } from '../../support/timers.ts'
import { bootstrapScript, executableFor } from '../bootstrap.ts'
import { Connection, makeTransport, token, type EndReport, type Settings } from '../connection.ts'
import { Requests } from './requests.ts'
import { Sender } from './sender.ts'
import { SandboxStatus } from './status.ts'
import { Stream, type Listeners } from './stream.ts'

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

/** Where the link stands with the far side's output. It goes round these for as long as it lasts. */
type Output =
  /** A request for a stream is under way, or is about to be. */
  | { phase: 'subscribing' }
  /** `isIdle` says that nobody has waited for a while, so that no stream should follow this one. */
  | { phase: 'listening'; stream: Stream; isIdle: boolean; farSideSilent: Deferred<void> }
  /** The stream has been dropped on purpose. Resolving `wanted` brings it back. */
  | { phase: 'parked'; wanted: Deferred<void> }

type Listening = Extract<Output, { phase: 'listening' }>

class E2bConnection extends Connection {
  readonly #sandbox: E2bSandbox
  readonly #user: { user?: string }
  readonly #status: SandboxStatus
  readonly #requests: Requests
  readonly #sender = new Sender((bytes) => this.#requests.persist(() => this.#sendInput(bytes)))
  #output: Output = { phase: 'subscribing' }
  #pid = -1
  #uploadWanted: string | undefined
  #cancelIdleTimer = noop
  #waiting = false
  #usedAt = performance.now()

  constructor(settings: Settings, sandbox: E2bSandbox, user: string | undefined) {
    super(settings, undefined)
    this.#sandbox = sandbox
    this.#user = user === undefined ? {} : { user }
    this.#status = new SandboxStatus(sandbox, this.leaseMs)
    const owner = {
      leaseMs: this.leaseMs,
      ending: this.ending,
      isBusy: () => this.#waiting && this.client.usable,
      isUnused: () => this.#isUnused,
      cut: (reason: string) => this.cut(reason),
    }
    this.#requests = new Requests(owner, this.#status)
  }

  protected async run(): Promise<void> {
    // The call that opened this link has yet to say that it is waiting.
    await Promise.resolve()
    for (let listening = await this.#bootstrap(); listening;) {
      await this.#listen(listening)
      if (listening.isIdle && this.state === 'open') {
        this.#output = { phase: 'parked', wanted: deferred() }
        await this.#output.wanted.promise
      }
      const onSubscribed = (): void => this.client.native.resume()
      listening = await this.#subscribe((options) => this.#sandbox.commands.connect(this.#pid, options), {
        onSubscribed,
      })
    }
  }

  /** Resolves once the stream has dropped, or has been closed in good order. */
  async #listen({ stream, farSideSilent }: Listening): Promise<void> {
    this.#armIdleTimer()
    const exited = await Promise.race([stream.over.promise, stream.spent.promise])
    if (exited) throw new Error("the far side's process has exited")
    if (exited === undefined) {
      // Older sandboxes can wedge if a stream is dropped in the middle of output.
      this.client.native.pause()
      await Promise.race([farSideSilent.promise, stream.over.promise])
    }
    stream.close()
  }

  /** Starting the script twice is harmless: a server that never hears from a host just exits. */
  async #bootstrap(): Promise<Listening | undefined> {
    const { nonce, leaseMs } = this
    for (let uploads = 0, upload = `upload-${token()}`; ;) {
      const script = bootstrapScript({ nonce, leaseMs, upload, fromStdin: false })
      const listening = await this.#subscribe((options) =>
        this.#sandbox.commands.run(script, { ...options, ...this.#user, background: true, stdin: true }),
      )
      if (listening === undefined) return undefined
      const { stream } = listening
      this.#pid = stream.pid
      const exited = await Promise.race([stream.over.promise, this.opened.promise])
      this.client.deliver()
      if (this.state === 'open') return listening
      stream.close()
      if (this.ending.aborted) return undefined

      const [, arch = '', folder] = /^upload (\S+) (.+)$/.exec(this.#uploadWanted ?? '') ?? []
      const executable = executableFor(arch)
      this.#uploadWanted = undefined
      if (executable === undefined) {
        if (exited) throw new Error("the far side's shell has exited")
        await pause(50)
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
        .then(
          // The next start has a whole lease to answer in.
          () => this.client.native.feed(''),
          (error: unknown) => void (this.#requests.lastError = error),
        )
    }
  }

  async #subscribe(
    subscribe: Parameters<typeof Stream.open>[0],
    more?: Partial<Listeners>,
  ): Promise<Listening | undefined> {
    const listeners: Listeners = {
      onStdout: (text) => this.client.native.feed(text),
      onStderr: (text) => this.noteStrayOutput(text),
      ...more,
    }
    this.#output = { phase: 'subscribing' }
    const stream = await this.#requests.persist(() => Stream.open(subscribe, listeners, this.ending))
    if (stream === undefined) return undefined
    if (!this.ending.aborted)
      return (this.#output = { phase: 'listening', stream, isIdle: false, farSideSilent: deferred() })
    // The link ended while this request was under way. A script that it started must not stay.
    stream.close()
    if (stream.pid !== this.#pid) void this.#closeFarSide(stream.pid)
    return undefined
  }

  async #sendInput(bytes: Buffer): Promise<void> {
    // This is short enough to try again within the lease, and allows for a link of 100 kB a second.
    const requestTimeoutMs = Math.ceil(this.leaseMs / 3 + bytes.length / 100)
    await this.#sandbox.commands.sendStdin(this.#pid, bytes, { requestTimeoutMs })
    // With no stream, taking input is the far side's only sign of life.
    if (this.#output.phase === 'parked') this.client.native.feed('')
  }

  /** Whether ending the link would lose nothing: no tree, and no spill file that anyone can still use. */
  get #isUnused(): boolean {
    return this.client.isEmpty && !(this.client.hasSpilled && this.client.usable)
  }

  protected onScriptMessage(message: string): void {
    this.#uploadWanted = message
  }

  override receive(event: LinkEvent): void {
    const output = this.#output
    if (event.type === 'paused' && output.phase === 'listening') return output.farSideSilent.resolve()
    if (event.type !== 'send') return super.receive(event)
    if (this.ending.aborted) return
    // Heartbeats come through here, which makes it the place to look after the link.
    const now = performance.now()
    if (this.#waiting || !this.#isUnused) this.#usedAt = now
    if (now - this.#usedAt > UNUSED_MS) return this.cut('nothing has used it for a while')
    this.#sender.send(event.bytes)
    if (output.phase === 'parked' && !this.client.isEmpty) output.wanted.resolve()
    if (output.phase === 'listening' && now - output.stream.heardAt > this.leaseMs / 2) output.stream.close()
  }

  onDemand(waiting: boolean): void {
    this.#waiting = waiting
    this.#usedAt = performance.now()
    if (waiting) this.#unpark()
    this.#requests.noteDemand()
    this.#armIdleTimer()
  }

  #unpark(): void {
    if (this.#output.phase === 'listening') this.#output.isIdle = false
    if (this.#output.phase === 'parked') this.#output.wanted.resolve()
  }

  #armIdleTimer(): void {
    this.#cancelIdleTimer()
    if (this.#waiting) return
    const dropStream = (): void => {
      if (this.#output.phase !== 'listening') return
      this.#output.isIdle = true
      this.#output.stream.spent.resolve()
    }
    this.#cancelIdleTimer = startTimer(IDLE_MS, dropStream, { ref: false })
  }

  protected async cleanUp(orderly: boolean): Promise<EndReport> {
    this.#sender.close()
    if (this.#output.phase === 'listening') this.#output.stream.close()
    this.#unpark()
    if (orderly) return { details: [] }
    void this.#closeFarSide(this.#pid)
    const details = this.#requests.troubles
    return { details, proven: !this.client.isEmpty && !this.closedEarly && (await this.#status.isGone()) }
  }

  /** EOF makes the far side end its trees now. If it does not get there, the lease does the same later. */
  async #closeFarSide(pid: number): Promise<void> {
    if (pid <= 0 || (await this.#status.isPaused())) return
    await this.#sandbox.commands.closeStdin(pid, { requestTimeoutMs: 1000 }).catch(noop)
  }
}
