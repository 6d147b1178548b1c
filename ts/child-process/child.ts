// The command behind a child of the `child_process` functions.

import { types } from 'node:util'
import { Command } from '../command/command.ts'
import type { CommandEvent } from '../native/events.ts'
import { errnoOf, fromFailure } from '../protocol/errors.ts'
import type { Failure, Stdio } from '../protocol/wire.ts'
import { defaultRuntime } from '../runtime/runtime.ts'
import type { CheckedSpec } from '../spec/command.ts'
import type { SpawnOptions, StdioEntry } from './internals.ts'
import type { Restrictions } from './restrictions.ts'
import { libuvCode, windowsOptions } from './windows.ts'

export interface Status {
  code: number | null
  signal: string | null
}

/** What the caller asked for, of the things that Node does not hand down. */
export interface Call {
  graceMs: number
  restrictions?: Restrictions | undefined
  timeout?: unknown
  /** Node has checked it by the time that it is used. */
  signal?: AbortSignal | undefined
  killSignal?: unknown
  /** Whether this is `exec` or `execFile`, which have `maxBuffer`. */
  buffered?: boolean
}

/** For a child whose end was never seen. */
export const UNKNOWN_STATUS: Status = { code: null, signal: null }

export class Child extends Command {
  /** Why it did not start, as libuv would say it. */
  errno = 0
  readonly #onEvent: (event: CommandEvent) => void
  readonly #restrictions: Restrictions | undefined
  /** A failure that names one of these is one that Node knows how to report. */
  readonly #ownPaths: unknown[]

  /** Returns once the start has succeeded or failed. `pipe` gives what is behind a piped descriptor. */
  constructor(
    options: SpawnOptions,
    call: Call,
    pipe: (entry: StdioEntry) => Stdio,
    onEvent: (event: CommandEvent) => void,
    limit?: { timeoutMs: number; signal: string },
  ) {
    const checked = toSpec(options, call, pipe)
    super(defaultRuntime.client(), checked.spec.program.argv)
    this.#onEvent = onEvent
    this.#restrictions = call.restrictions
    this.#ownPaths = [options.file, checked.spec.program.cwd]
    this.launch(checked)
    // No timer can fire while this blocks, so a start that stalls is timed here.
    if (limit && !this.waitForStart(limit.timeoutMs)) this.terminateWith(limit.signal, 'timeout')
    if (this.pid === -1) this.errno ||= toErrno(undefined)
  }

  override receive(event: CommandEvent): void {
    if (event.type === 'failed') this.#noteFailure(event.failure)
    super.receive(event)
    this.#onEvent(event)
  }

  #noteFailure(failure: Failure): void {
    this.errno = toErrno(failure)
    if (this.#restrictions === undefined || this.#ownPaths.includes(failure.path)) return
    this.#restrictions.failure = fromFailure(failure)
    // For this errno Node closes the pipes and throws, and emits no `error` later.
    this.errno = errnoOf('ENOTSUP') as number
  }

  /** How the root ended, in libuv's terms. It is `undefined` for as long as the root may be alive. */
  get status(): Status | undefined {
    // When a keeper dies, the nursery kills its tree. The proof then shows that this has worked.
    const killed = this.proof.loss && this.proof.given ? { exitCode: null, signal: 'SIGKILL' } : undefined
    const outcome = this.outcome ?? killed
    if (outcome === undefined) return undefined
    const { exitCode, signal } = outcome
    // Node has no name for a real-time signal.
    return { code: exitCode, signal: signal !== null && /\d\d$/.test(signal) ? '' : signal }
  }
}

/** The errno in an error's `code`. For any other error, the nearest thing is a failed fork. */
export function toErrno(error: unknown): number {
  return (
    errnoOf(libuvCode(String((error as { code?: unknown } | undefined)?.code))) ??
    (errnoOf('EAGAIN') as number)
  )
}

function toSpec(
  options: SpawnOptions,
  { graceMs, restrictions }: Call,
  pipe: (entry: StdioEntry) => Stdio,
): CheckedSpec {
  const stdio = options.stdio.map((entry): Stdio => {
    if (entry.type === 'ignore') return { type: 'ignore' }
    if (entry.type === 'pipe' || entry.type === 'overlapped') return pipe(entry)
    return { type: 'host', fd: (entry.fd ?? entry.handle?.fd ?? -1) | 0 }
  })
  const { file, envPairs } = options
  const cwd = types.isUint8Array(options.cwd) ? Buffer.from(options.cwd).toString() : options.cwd
  const program = {
    ...restrictions?.program,
    file,
    argv: options.args?.length ? options.args.map(String) : [file],
    cwd: typeof cwd === 'string' && cwd !== '' ? cwd : undefined,
    env: { inherit: envPairs === undefined },
    graceMs,
    likeExecvp: true,
    honoursInnerReleases: true,
    ...windowsOptions(options),
    uid: options.uid == null ? undefined : options.uid >>> 0,
    gid: options.gid == null ? undefined : options.gid >>> 0,
  }
  return {
    spec: { program, stdio, shareGroup: !options.detached, drainMs: 0 },
    baseEnv: envPairs?.join('\0'),
  }
}
