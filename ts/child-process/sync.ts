// Stands in for the binding behind `spawnSync`, `execSync` and `execFileSync`.

import { performance } from 'node:perf_hooks'
import type { CommandEvent } from '../native/events.ts'
import { errnoOf } from '../protocol/errors.ts'
import { nameOfSignal } from '../spec/check.ts'
import { isWindows } from '../support/system.ts'
import { Child, toErrno, UNKNOWN_STATUS, type Call } from './child.ts'
import type { SyncOptions, SyncResult } from './internals.ts'

/** The children of earlier calls whose last events have not come yet. */
const unclosed = new Set<Child>()

export function spawnSync(options: SyncOptions, call: Call): SyncResult {
  // The event loop may stay stopped for many more calls, so it cannot be left to free these.
  for (const child of unclosed) while (unclosed.has(child) && child.client.deliverNext(child.id, 0));
  try {
    return new SyncRun(options, call).finish()
  } catch (error) {
    if (errnoOf(String((error as NodeJS.ErrnoException).code)) === undefined) throw error
    return failure(toErrno(error))
  }
}

function failure(error: number): SyncResult {
  return { error, status: null, signal: null, output: null, pid: 0 }
}

class SyncRun {
  readonly #options: SyncOptions
  readonly #child: Child
  readonly #began = performance.now()
  /** For each descriptor that is captured. */
  readonly #chunks: (Buffer[] | null)[]
  /** The descriptors that are still to be read to their end. */
  readonly #open = new Set<number>()
  #writes = 0
  #bytes = 0
  #closed = false
  /** A limit that was passed, which counts for more than a failed write. */
  #limitError: number | undefined
  #pipeError: number | undefined

  constructor(options: SyncOptions, call: Call) {
    this.#options = options
    this.#chunks = options.stdio.map((entry) => (entry.writable ? [] : null))
    this.#child = new Child(
      options,
      call,
      // A pipe on Windows cannot be closed in one direction only.
      ({ writable }) => ({ type: isWindows ? (writable ? 'output' : 'input') : 'duplex' }),
      (event) => this.#receive(event),
      options.timeout ? { timeoutMs: options.timeout, signal: this.#killSignal } : undefined,
    )
    if (this.#child.timedOut) this.#limitError = errnoOf('ETIMEDOUT')
    if (!this.#closed) unclosed.add(this.#child)
  }

  /** Like Node, waits for the exit and for every captured stream. Past a limit, waits for the proof. */
  finish(): SyncResult {
    const child = this.#child
    if (child.errno !== 0) return failure(child.errno)
    this.#writeInputs()
    const { timeout } = this.#options
    while (
      !this.#closed &&
      !child.terminating &&
      (child.status === undefined || this.#open.size + this.#writes > 0) &&
      this.#limitError === undefined
    ) {
      const left = timeout ? this.#began + timeout - performance.now() : undefined
      if ((left !== undefined && left <= 0) || !child.client.deliverNext(child.id, left))
        this.#overLimit('ETIMEDOUT')
    }
    while (child.terminating && !this.#closed && !child.proof.given && !child.proof.failure)
      child.client.deliverNext(child.id)
    // Output that came with the proof still belongs to the result.
    while (!this.#closed && child.proof.given && child.client.deliverNext(child.id, 0));

    // A child that outlasted KILL, or was lost with its keeper, has no status to report.
    const error = this.#limitError ?? this.#pipeError ?? (child.status ? undefined : errnoOf('ECHILD'))
    const { code, signal } = child.status ?? UNKNOWN_STATUS
    const output = this.#chunks.map((chunks) => chunks && Buffer.concat(chunks.splice(0)))
    this.#chunks.length = 0
    return { ...(error !== undefined && { error }), status: code, signal, output, pid: child.pid }
  }

  #writeInputs(): void {
    const child = this.#child
    for (const [fd, { type, writable, input }] of this.#options.stdio.entries()) {
      if (writable) this.#open.add(fd)
      if ((type !== 'pipe' && type !== 'overlapped') || writable) continue
      if (input?.byteLength) {
        this.#writes++
        child.client.native.write(
          child.id,
          fd,
          new Uint8Array(input.buffer, input.byteOffset, input.byteLength),
        )
      }
      child.request({ type: 'endInput', fd })
    }
  }

  #receive(event: CommandEvent): void {
    if (event.type === 'closed') {
      this.#closed = true
      unclosed.delete(this.#child)
    } else if (event.type === 'outputEnded') {
      this.#open.delete(event.fd)
      if (event.failure) this.#pipeError ??= toErrno(event.failure)
    } else if (event.type === 'written') {
      this.#writes--
      // On Windows, libuv says EOF when a pipe is closed during a write.
      const isEnd = isWindows && event.failure?.code === 'EPIPE'
      if (event.failure) this.#pipeError ??= isEnd ? errnoOf('EOF') : toErrno(event.failure)
    } else if (event.type === 'output') {
      this.#child.request({ type: 'credit', fd: event.fd, bytes: event.bytes.length })
      if (this.#limitError !== undefined) return
      this.#chunks[event.fd]?.push(event.bytes)
      this.#bytes += event.bytes.length
      const { maxBuffer } = this.#options
      if (maxBuffer && this.#bytes > maxBuffer) this.#overLimit('ENOBUFS')
    }
  }

  #overLimit(code: string): void {
    this.#limitError = errnoOf(code)
    this.#child.terminateWith(this.#killSignal)
  }

  get #killSignal(): string {
    return nameOfSignal(this.#options.killSignal ?? -1) ?? 'SIGTERM'
  }
}
