// What the host asks the engine about one command.

import type { Port, ProcessInfo, RefusedConnection, TreeUsage } from '../../index.js'
import type { EngineClient } from '../engine/client.ts'
import { fromFailure } from '../protocol/errors.ts'
import type { Answer, Question, TreeEvent } from '../protocol/wire.ts'
import { deferred, type Deferred } from '../support/async.ts'
import { Queue } from '../support/queue.ts'
import type { Proof } from './proof.ts'

export class Questions {
  /** Set if its confinement may have a proxy. */
  hasProxy = false
  /** Set if its confinement may hide a path, or keep one read-only. */
  hasProtections = false
  /** The proof brings the last answers with it. */
  last: (TreeEvent & { type: 'gone' }) | undefined
  readonly #client: EngineClient
  readonly #id: number
  readonly #proof: Proof
  /** The engine answers in the order in which it was asked. */
  #pending: Queue<Deferred<Answer>> | undefined
  #isClosed = false

  constructor(client: EngineClient, id: number, proof: Proof) {
    this.#client = client
    this.#id = id
    this.#proof = proof
  }

  /** Once the tree is gone, the answer to every question is `nothing`. */
  async ask(question: Question): Promise<Answer> {
    if (this.#proof.given) return { type: 'nothing' }
    if (this.#isClosed) throw this.#proof.failure
    const pending = deferred<Answer>()
    this.#pending ??= new Queue()
    this.#pending.push(pending)
    this.#client.request(this.#id, { type: 'ask', question })
    const answer = await this.#client.await(pending.promise)
    if (answer.type === 'refused') throw fromFailure(answer.failure)
    return answer
  }

  async processes(): Promise<ProcessInfo[]> {
    const answer = await this.ask({ type: 'processes' })
    return answer.type === 'processes' ? answer.processes : []
  }

  async ports(): Promise<Port[]> {
    const answer = await this.ask({ type: 'ports' })
    if (answer.type !== 'ports') return []
    return answer.ports.map(({ isolated, ...port }) => (isolated ? { ...port, isolated } : port))
  }

  async refusedConnections(): Promise<RefusedConnection[]> {
    const answer = this.hasProxy ? await this.ask({ type: 'refusedConnections' }) : undefined
    if (answer?.type === 'refusedConnections') return answer.connections
    return (this.last?.refused ?? []).map((each) => ({ ...each }))
  }

  async appeared(): Promise<string[]> {
    const answer = this.hasProtections ? await this.ask({ type: 'appeared' }) : undefined
    return answer?.type === 'appeared' ? answer.paths : [...(this.last?.appeared ?? [])]
  }

  async treeUsage(): Promise<TreeUsage> {
    const answer = await this.ask({ type: 'usage' })
    if (answer.type === 'usage') return answer.usage
    if (this.last?.usage) return { ...this.last.usage }
    // The accounts were lost with the keeper, or else the command never had a process.
    if (this.#proof.loss) throw this.#proof.loss
    return { cpuMs: 0, peakMemoryBytes: 0 }
  }

  takeAnswer(answer: Answer): void {
    this.#pending?.shift()?.resolve(answer)
  }

  /** No answer will come any more. */
  close(): void {
    this.#isClosed = true
    for (const pending of this.#pending?.takeAll() ?? []) {
      if (this.#proof.given) pending.resolve({ type: 'nothing' })
      else pending.reject(this.#proof.failure)
    }
  }
}
