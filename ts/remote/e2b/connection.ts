// A link through the E2B SDK.
//
// Its output stream can drop, and what is printed while nobody listens is lost. Its input can come
// twice or out of order. Numbered packets mend both, so this file only has to keep trying.

import type { E2bOptions, E2bSandbox } from '../../../types/remote.js'
import { async, check, messageOf, timers } from '../../core.ts'
import type { LinkEvent } from '../../native/types.ts'
import type { Transport } from '../../runtime.ts'
import { bootstrapScript, executableFor } from '../bootstrap.ts'
import { Connection, makeTransport, token, type EndReport, type Settings } from '../connection.ts'
import { nameOf, Stream, type Listeners } from './stream.ts'

const MAX_SENDS = 8
const MAX_UPLOADS = 3

/** An open stream keeps the host alive, so it is dropped once nothing has waited for this long. */
const IDLE_MS = 1000

export function e2b(sandbox: E2bSandbox, options: E2bOptions = {}): Transport {
  const given = check.fields(options, 'options', ['leaseMs', 'user'])
  if (typeof sandbox?.commands?.sendStdin !== 'function')
    throw check.invalid('sandbox must be a Sandbox of the e2b SDK')
  const user = check.optional(check.word, given.user, 'user')
  return makeTransport(
    'the E2B sandbox',
    given.leaseMs,
    (settings) => new E2bConnection(settings, sandbox, user),
  )
}

class E2bConnection extends Connection {
  readonly #sandbox: E2bSandbox
  readonly #user: { user?: string }
  #stream: Stream | undefined
  #pid = -1
  #uploadWanted: string | undefined
  readonly #unsent: Buffer[] = []
  #sends = 0
  #paused = async.deferred()
  /** Set while the stream is dropped on purpose. Resolving it brings the stream back. */
  #parked: async.Deferred<void> | undefined
  #cancelIdleTimer = async.noop
  #waiting = false
  #idle = false
  #lastError: unknown
  #sandboxGone = false

  constructor(settings: Settings, sandbox: E2bSandbox, user: string | undefined) {
    super(settings, undefined)
    this.#sandbox = sandbox
    this.#user = user === undefined ? {} : { user }
  }

  protected async run(): Promise<void> {
    let stream = await this.#bootstrap()
    while (stream) {
      this.#armIdleTimer()
      const exited = await Promise.race([stream.over.promise, stream.spent.promise])
      if (exited) throw new Error("the far side's process has exited")
      if (exited === undefined) {
        // Older sandboxes can wedge if a stream is dropped in the middle of output.
        this.#paused = async.deferred()
        this.session.native.pause()
        await Promise.race([this.#paused.promise, stream.over.promise])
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
        .write(`${folder}/${upload}`, new Uint8Array(executable.bytes).buffer, this.#user)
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
    this.#stream = await this.#persist(() => Stream.open(subscribe, listeners))
    if (this.state !== 'ended') return this.#stream
    this.#stream?.close()
    return undefined
  }

  /** Tries until it works, or until the link has ended, as it will when the lease runs out. */
  async #persist<T>(attempt: () => Promise<T>): Promise<T | undefined> {
    for (let ms = 20; this.state !== 'ended'; ms = Math.min(2 * ms, 1000, this.leaseMs / 8)) {
      try {
        return await attempt()
      } catch (error) {
        this.#lastError = error
        if (nameOf(error) === 'NotFoundError') this.cut("the far side's process has exited")
        else if (nameOf(error) === 'AuthenticationError') this.cut('the sandbox has refused the credentials')
        else if (await this.#isSandboxGone()) this.cut('the sandbox is gone')
      }
      await timers.pause(ms)
    }
    return undefined
  }

  /** Only E2B's API is believed. The proxy's 502 can also be a routing fault, or a paused sandbox. */
  async #isSandboxGone(): Promise<boolean> {
    if (!this.#sandboxGone) {
      await this.#sandbox
        .getInfo({ requestTimeoutMs: Math.min(this.leaseMs, 5000) })
        .catch((error: unknown) => {
          this.#sandboxGone ||= nameOf(error) === 'SandboxNotFoundError'
        })
    }
    return this.#sandboxGone
  }

  protected onScriptMessage(message: string): void {
    this.#uploadWanted = message
  }

  override receive(event: LinkEvent): void {
    if (event.type === 'paused') return this.#paused.resolve()
    if (event.type !== 'send') return super.receive(event)
    if (this.#unsent.push(event.bytes) === 1) void Promise.resolve().then(() => this.#send())
    // Heartbeats come through here, which makes it the place to look after the stream.
    if (this.#parked && !this.session.isEmpty) this.#wake()
    else if (this.#stream && performance.now() - this.#stream.heardAt > this.leaseMs / 2) this.#stream.close()
  }

  async #send(): Promise<void> {
    if (this.#sends === MAX_SENDS || this.#unsent.length === 0) return
    const bytes = Buffer.concat(this.#unsent.splice(0))
    // Soon enough to try again within the lease, yet allowing for a link of 100 kB a second.
    const requestTimeoutMs = Math.ceil(this.leaseMs / 3 + bytes.length / 100)
    this.#sends++
    await this.#persist(() => this.#sandbox.commands.sendStdin(this.#pid, bytes, { requestTimeoutMs }))
    this.#sends--
    // With no stream, taking input is the far side's only sign of life.
    if (this.#parked) this.session.native.feed('')
    await this.#send()
  }

  onDemand(waiting: boolean): void {
    this.#waiting = waiting
    if (waiting) this.#wake()
    this.#armIdleTimer()
  }

  #wake(): void {
    this.#idle = false
    this.#parked?.resolve()
  }

  #armIdleTimer(): void {
    this.#cancelIdleTimer()
    if (this.#waiting) return
    this.#cancelIdleTimer = timers.startTimer(
      IDLE_MS,
      () => {
        this.#idle = true
        this.#stream?.spent.resolve()
      },
      { ref: false },
    )
  }

  protected async cleanUp(orderly: boolean): Promise<EndReport> {
    this.#stream?.close()
    this.#wake()
    if (orderly) return { details: [] }
    // EOF ends the far side's trees now. If it does not get there, the lease will.
    if (this.#pid > 0)
      this.#sandbox.commands.closeStdin(this.#pid, { requestTimeoutMs: 1000 }).catch(async.noop)
    const details = [this.#lastError !== undefined && `last error: ${messageOf(this.#lastError)}`]
    return { details, proven: await this.#isSandboxGone() }
  }
}
