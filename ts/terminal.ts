// A command on a pseudo-terminal.

import { PassThrough } from 'node:stream'
import type {
  Handle,
  Outcome,
  OutputReader,
  ProcessInfo,
  Terminal,
  TerminalSpec,
  Usage,
} from '../types/seam.js'
import { noop, unlessAborted } from './async.ts'
import type { CommandHandle } from './command/handle.ts'
import { codedError } from './errors.ts'
import type { Size, Stdio } from './native/types.ts'
import * as check from './spec/check.ts'
import { COMMAND_KEYS, checkCommand, type CheckedSpec } from './spec/command.ts'
import { collect, checkEnding } from './spec/stdio.ts'
import { signalFor } from './windows.ts'

const TERMINAL_KEYS = [...COMMAND_KEYS, 'rows', 'cols', 'collect', 'drainMs', 'leftovers'] as const
const dimension = check.integer(1, 65_535)

export async function spawnTerminal(
  start: (checked: CheckedSpec) => CommandHandle,
  spec: TerminalSpec,
): Promise<Terminal> {
  const given = check.fields(spec, 'spec', TERMINAL_KEYS)
  const { signal, ...checked } = checkEnding(checkCommand(given), given, 250, 'keep')
  const size = {
    rows: check.optional(dimension, given.rows, 'rows'),
    cols: check.optional(dimension, given.cols, 'cols'),
  }
  onTerminal(checked, check.optional(collect, given.collect, 'collect') ?? { type: 'output' }, size)
  signal?.throwIfAborted()
  const handle = start(checked)
  try {
    await unlessAborted(handle.started, signal)
  } catch (error) {
    handle.stdout?.resume()
    await handle[Symbol.asyncDispose]().catch(noop)
    throw error
  }
  return new PseudoTerminal(handle)
}

/** Puts a command on a terminal. */
export function onTerminal(
  checked: CheckedSpec,
  output: Stdio,
  { rows = 24, cols = 80 }: Partial<Size> = {},
): void {
  checked.spec.terminal = { rows, cols }
  checked.spec.stdio = [{ type: 'input' }, output, { type: 'stdout' }]
  // The host's values describe the host's terminal. The caller's `env` comes after these.
  checked.spec.program.env.overrides?.unshift('TERM=xterm-256color', 'COLUMNS', 'LINES')
}

/** Resolves after a handle's or a terminal's last event. Unlike `waitForExit`, it does not hold the event loop. */
export function whenClosed(started: Handle | Terminal): Promise<void> {
  return (started as CommandHandle | PseudoTerminal).closed
}

class PseudoTerminal implements Terminal {
  readonly closed: Promise<void>
  readonly pid: number
  readonly tag: string | undefined
  readonly output: PassThrough
  readonly collected: OutputReader | undefined
  readonly done: Promise<Outcome>
  readonly #handle: CommandHandle

  constructor(handle: CommandHandle) {
    this.#handle = handle
    this.closed = handle.closed
    this.pid = handle.pid
    this.tag = handle.tag
    this.done = handle.done
    this.collected = handle.collected.stdout
    this.output = handle.stdout ?? new PassThrough()
    if (this.collected) void handle.done.catch(noop).then(() => this.output.end())
  }

  get timedOut(): boolean {
    return this.#handle.timedOut
  }

  get usage(): Usage | undefined {
    return this.#handle.usage
  }

  async write(data: string | Uint8Array): Promise<void> {
    await this.#handle.input?.put(check.bytes(data, 'data'))
  }

  async resize(size: Size): Promise<void> {
    const { rows, cols } = check.fields(size, 'size', ['rows', 'cols'])
    await this.#handle.ask({
      type: 'resize',
      size: { rows: dimension(rows, 'rows'), cols: dimension(cols, 'cols') },
    })
  }

  async inspectForeground(): ReturnType<Terminal['inspectForeground']> {
    const answer = await this.#handle.ask({ type: 'foreground' })
    if (answer.type !== 'foreground') return undefined
    return { processGroupId: answer.processGroupId, inputWaiting: answer.inputWaiting }
  }

  async signalForeground(signal: NodeJS.Signals): Promise<number> {
    const answer = await this.#handle.ask({
      type: 'foreground',
      signal: signalFor(this.#handle.session, signal, 'signal'),
    })
    if (answer.type !== 'foreground')
      throw codedError('ESRCH', 'the terminal has exited, and has no foreground group')
    return answer.processGroupId
  }

  async terminate(): Promise<void> {
    this.#handle.terminate()
    await this.#handle.waitForExit()
    await this.#handle.session.await(this.done).catch(noop)
  }

  waitForExit(signal?: AbortSignal): Promise<boolean> {
    return this.#handle.waitForExit(signal)
  }

  processes(): Promise<ProcessInfo[]> {
    return this.#handle.processes()
  }

  ref(): void {
    this.#handle.ref()
  }

  unref(): void {
    this.#handle.unref()
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#handle.released) await this.terminate()
  }
}
