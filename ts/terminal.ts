// A command on a pseudo-terminal.

import { PassThrough } from 'node:stream'
import type {
  EndedBy,
  Handle,
  Outcome,
  OutputReader,
  Port,
  ProcessInfo,
  Readiness,
  Ready,
  Screen,
  Terminal,
  TerminalSpec,
  TreeUsage,
  Usage,
} from '../index.js'
import { noop, unlessAborted } from './async.ts'
import type { CommandHandle } from './command/handle.ts'
import { codedError } from './errors.ts'
import { beginsSequence, checkKey, type Key } from './keys.ts'
import type { Screen as EngineScreen, Size, Stdio } from './native/types.ts'
import * as check from './spec/check.ts'
import { COMMAND_KEYS, checkCommand, type CheckedSpec } from './spec/command.ts'
import { collect, checkEnding, ENDING_KEYS } from './spec/stdio.ts'
import { pause } from './timers.ts'
import { signalFor } from './windows.ts'

const TERMINAL_KEYS = [...COMMAND_KEYS, 'rows', 'cols', 'collect', 'screen', ...ENDING_KEYS] as const

/** How long a program is given to see that Escape was a key, and not the start of a sequence. */
const ESCAPE_PAUSE_MS = 50

export async function spawnTerminal(
  start: (checked: CheckedSpec) => CommandHandle,
  spec: TerminalSpec,
): Promise<Terminal> {
  const given = check.fields(spec, 'spec', TERMINAL_KEYS)
  const { signal, ...checked } = checkEnding(checkCommand(given), given, 250, 'keep')
  onTerminal(checked, check.optional(collect, given.collect, 'collect') ?? { type: 'output' }, given)
  signal?.throwIfAborted()
  const handle = start(checked)
  // Whoever watches the screen may have no use for the stream.
  if (handle.stdout) handle.stdout.dropsUnwanted = handle.hasScreen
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
  given: { rows?: unknown; cols?: unknown; screen?: unknown },
): void {
  const { rows = 24, cols = 80 } = given
  checked.spec.screen = check.optional(check.flag, given.screen, 'screen') ?? false
  checked.spec.terminal = checkSize(rows, cols, checked.spec.screen)
  checked.spec.stdio = [{ type: 'input' }, output, { type: 'stdout' }]
  // The host's values describe the host's terminal. The caller's `env` comes after these.
  checked.spec.program.env.overrides?.unshift('TERM=xterm-256color', 'COLUMNS', 'LINES')
}

function checkSize(rows: unknown, cols: unknown, hasScreen: boolean): Size {
  const dimension = check.integer(1, hasScreen ? 1000 : 65_535)
  return { rows: dimension(rows, 'rows'), cols: dimension(cols, 'cols') }
}

/** Resolves after a handle's or a terminal's last event. Unlike `waitForExit`, it does not hold the event loop. */
export function whenClosed(started: Handle | Terminal): Promise<void> {
  return (started as CommandHandle | PseudoTerminal).closed
}

export class PseudoTerminal implements Terminal {
  readonly closed: Promise<void>
  readonly pid: number
  readonly tag: string | undefined
  readonly output: PassThrough
  readonly collected: OutputReader | undefined
  readonly done: Promise<Outcome>
  readonly #handle: CommandHandle
  /** Set while keys are being pressed. Later input waits for it, so that it stays in order. */
  #pressing: Promise<void> | undefined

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

  get exited(): Promise<Outcome> {
    return this.#handle.exited
  }

  get endedBy(): EndedBy | undefined {
    return this.#handle.endedBy
  }

  get timedOut(): boolean {
    return this.#handle.timedOut
  }

  get usage(): Usage | undefined {
    return this.#handle.usage
  }

  async write(data: string | Uint8Array): Promise<void> {
    const bytes = check.bytes(data, 'data')
    if (this.#pressing) return this.#inTurn(async () => this.#handle.input?.put(bytes))
    await this.#handle.input?.put(bytes)
  }

  async press(...names: string[]): Promise<void> {
    const keys = names.map((name, index) => checkKey(name, `keys[${index}]`))
    await this.#inTurn(() => this.#send(keys))
  }

  async screen(): Promise<Screen> {
    if (!this.#handle.hasScreen)
      throw check.invalid('this terminal has no screen; start it with screen: true')
    const { lines, row, col, alternate } = await this.#screen()
    return { lines: [...lines], cursor: { row, col }, alternate }
  }

  treeUsage(): Promise<TreeUsage> {
    return this.#handle.treeUsage()
  }

  ports(): Promise<Port[]> {
    return this.#handle.ports()
  }

  waitFor(ready: Readiness): Promise<Ready> {
    return this.#handle.waitFor(ready)
  }

  async resize(size: Size): Promise<void> {
    const { rows, cols } = check.fields(size, 'size', ['rows', 'cols'])
    await this.#handle.ask({ type: 'resize', size: checkSize(rows, cols, this.#handle.hasScreen) })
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

  async #screen(): Promise<EngineScreen> {
    const handle = this.#handle
    const answer = await handle.ask({ type: 'screen' })
    if (answer.type === 'screen') return answer.screen
    await handle.session.await(handle.closed)
    // A command that never ran has shown nothing.
    return handle.lastScreen ?? { lines: [], row: 0, col: 0, alternate: false, applicationKeys: false }
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const result = this.#pressing?.then(work) ?? work()
    const turn = result.catch(noop).finally(() => {
      if (this.#pressing === turn) this.#pressing = undefined
    })
    this.#pressing = turn
    return result
  }

  async #send(keys: Key[]): Promise<void> {
    const { hasScreen, input, session } = this.#handle
    for (const key of keys) {
      const inApplicationMode =
        hasScreen && key.application !== key.normal && (await this.#screen()).applicationKeys
      await input?.put(Buffer.from(inApplicationMode ? key.application : key.normal))
      if (beginsSequence(key)) await session.await(pause(ESCAPE_PAUSE_MS))
    }
  }
}
