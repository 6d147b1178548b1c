// What all transports share: a client, the bootstrap script's messages, and the way it ends.

import { randomBytes } from 'node:crypto'
import { EngineClient, type Link } from '../engine/client.ts'
import type { LinkEvent } from '../native/events.ts'
import { addon } from '../native/load.ts'
import { codedError, messageOf } from '../protocol/errors.ts'
import type { Transport } from '../runtime/runtime.ts'
import * as check from '../spec/check.ts'
import { deferred } from '../support/async.ts'
import { BUILD } from '../support/thread.ts'

/** How much of what the far side has printed an error quotes. */
export const QUOTE_BYTES = 2000

export interface Settings {
  name: string
  leaseMs: number
  maxSpillBytes: number
}

/** What is known of a link's end, beyond the reason. */
export interface EndReport {
  /** What else the error should say. Empty entries are left out. */
  details: (string | false | undefined)[]
  /** The far machine is known to be gone, and its trees with it. */
  proven?: boolean
}

export function makeTransport(
  name: string,
  lease: unknown,
  connect: (settings: Settings) => Connection,
): Transport {
  const leaseMs = check.optional(check.deadline, lease, 'leaseMs') ?? 30_000
  return {
    name,
    leaseMs,
    build: BUILD,
    connect: (maxSpillBytes) => connect({ name, leaseMs, maxSpillBytes }).start(),
  }
}

export function token(): string {
  return randomBytes(12).toString('hex')
}

export abstract class Connection implements Link {
  readonly name: string
  protected readonly leaseMs: number
  protected readonly nonce = token()
  protected readonly client: EngineClient
  protected state: 'connecting' | 'open' | 'ended' = 'connecting'
  protected readonly opened = deferred()
  readonly #ending = new AbortController()
  /** Aborts as soon as the link is cut or has ended. Nothing new may be started after that. */
  protected readonly ending = this.#ending.signal
  /** Whether the runtime was disposed of before the link had opened. */
  protected closedEarly = false
  /** The end of what the far side has printed outside the protocol. */
  #strayOutput = ''
  /** The first reason found here. The engine may have seen the link close before it hears of it. */
  #cause: string | undefined
  #closeAsked = false

  constructor({ name, leaseMs, maxSpillBytes }: Settings, socket: number | undefined, writeSocket?: number) {
    this.name = name
    this.leaseMs = leaseMs
    const options = { nonce: this.nonce, leaseMs, maxSpillBytes, socket, writeSocket }
    this.client = new EngineClient((onMail) => addon().Engine.remote(options, onMail), this)
  }

  /** Gets the far side serving, and keeps it reachable. An error ends the link. */
  protected abstract run(): Promise<void>

  /** Receives a line that the bootstrap script has printed. */
  protected abstract onScriptMessage(message: string): void

  /** Lets go of the transport's own resources. `orderly` says that both sides said goodbye. */
  protected abstract cleanUp(orderly: boolean): Promise<EndReport>

  start(): EngineClient {
    this.run().catch((error: unknown) => this.cut(messageOf(error)))
    return this.client
  }

  close(): void {
    this.#closeAsked = true
    if (this.state !== 'connecting') return this.client.native.close()
    // There is nobody to say goodbye to yet, and there may never be.
    this.closedEarly = true
    this.cut('the runtime has been disposed')
  }

  receive(event: LinkEvent): void {
    if (event.type === 'open') {
      this.state = 'open'
      this.#strayOutput = ''
      this.opened.resolve()
    } else if (event.type === 'ended') {
      void this.#end(event.reason)
    } else if (event.type === 'line') {
      const message = event.text.startsWith(`${this.nonce} `)
        ? event.text.slice(this.nonce.length + 1)
        : undefined
      if (message === undefined) this.noteStrayOutput(`${event.text}\n`)
      else if (message.startsWith('error ')) this.cut(message.slice('error '.length, QUOTE_BYTES))
      else this.onScriptMessage(message)
    }
  }

  protected noteStrayOutput(text: string): void {
    this.#strayOutput = (this.#strayOutput + text).slice(-QUOTE_BYTES)
  }

  protected cut(reason: string): void {
    this.#cause ??= reason
    this.client.usable = false
    this.#ending.abort()
    this.client.native.cut(reason)
  }

  async #end(reason: string | null): Promise<void> {
    const verb = this.state === 'open' ? 'lost the link to' : 'cannot connect to'
    const asked = this.#closeAsked
    const cause = this.#cause ?? reason ?? 'the far side has closed it'
    this.state = 'ended'
    this.client.usable = false
    this.#ending.abort()
    const { details, proven } = await this.cleanUp(reason === null).catch((): EndReport => ({ details: [] }))
    const causes = [cause, ...details, this.#strayOutput && `it printed: ${this.#strayOutput.trim()}`]
    const message = `${verb} ${this.name}: ${causes.filter(Boolean).join('; ')}`
    this.client.end(asked ? undefined : codedError('TRANSPORT_LOST', message), proven)
  }
}
