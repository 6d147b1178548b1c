// The command behind a child of the `child_process` functions.

import { types } from 'node:util'
import { Command } from '../command/command.ts'
import { errnoOf } from '../errors.ts'
import type { CommandEvent, Stdio } from '../native/types.ts'
import { defaultRuntime } from '../runtime.ts'
import type { CheckedSpec } from '../spec/command.ts'
import type { SpawnOptions, StdioEntry } from './internals.ts'
import { libuvCode, windowsOptions } from './windows.ts'

export interface Status {
  code: number | null
  signal: string | null
}

/** For a child whose end was never seen. */
export const UNKNOWN_STATUS: Status = { code: null, signal: null }

export class Child extends Command {
  /** Why it did not start, as libuv would say it. */
  errno = 0
  readonly #onEvent: (event: CommandEvent) => void

  /** Returns once the start has succeeded or failed. `pipe` gives what is behind a piped descriptor. */
  constructor(
    options: SpawnOptions,
    graceMs: number,
    pipe: (entry: StdioEntry) => Stdio,
    onEvent: (event: CommandEvent) => void,
    limit?: { timeoutMs: number; signal: string },
  ) {
    const checked = toSpec(options, graceMs, pipe)
    super(defaultRuntime.session(), checked)
    this.#onEvent = onEvent
    this.launch(checked)
    // No timer can fire while this blocks, so a start that stalls is timed here.
    if (limit && !this.waitForStart(limit.timeoutMs)) this.terminateWith(limit.signal, 'timeout')
    if (this.pid === -1) this.errno ||= toErrno(undefined)
  }

  override receive(event: CommandEvent): void {
    if (event.type === 'failed') this.errno = toErrno(event.failure)
    super.receive(event)
    this.#onEvent(event)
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

function toSpec(options: SpawnOptions, graceMs: number, pipe: (entry: StdioEntry) => Stdio): CheckedSpec {
  const stdio = options.stdio.map((entry): Stdio => {
    if (entry.type === 'ignore') return { type: 'ignore' }
    if (entry.type === 'pipe' || entry.type === 'overlapped') return pipe(entry)
    return { type: 'host', fd: (entry.fd ?? entry.handle?.fd ?? -1) | 0 }
  })
  const { file, envPairs } = options
  const cwd = types.isUint8Array(options.cwd) ? Buffer.from(options.cwd).toString() : options.cwd
  const program = {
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
