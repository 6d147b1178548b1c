// A command on a pseudo-terminal.

import { PassThrough } from 'node:stream'
import type {
  EndedBy,
  Forward,
  Handle,
  Outcome,
  OutputReader,
  Port,
  ProcessInfo,
  Readiness,
  Ready,
  RefusedConnection,
  Screen,
  ScreenOptions,
  Terminal,
  TerminalSpec,
  TreeUsage,
  Usage,
} from '../../index.js'
import type { ScreenCopy } from '../command/screen.ts'
import { signalFor } from '../engine/windows.ts'
import type { CommandHandle } from '../handle/handle.ts'
import { codedError } from '../protocol/errors.ts'
import type { Size, Stdio } from '../protocol/wire.ts'
import * as check from '../spec/check.ts'
import { checkCommand, type CheckedSpec } from '../spec/command.ts'
import { COMMAND_KEYS } from '../spec/options.ts'
import { checkEnding, collect, ENDING_KEYS } from '../spec/stdio.ts'
import { deferred, noop, unlessAborted } from '../support/async.ts'
import { pause } from '../support/timers.ts'
import { beginsSequence, checkKey, pasted, type Key } from './keys.ts'

const TERMINAL_KEYS = [...COMMAND_KEYS, 'rows', 'cols', 'collect', 'screen', ...ENDING_KEYS] as const

/** How long a program is given to see that Escape was a key, and not the start of a sequence. */
const ESCAPE_PAUSE_MS = 50

/** The least time between two screens from `screens`. No display shows more. */
const FRAME_MS = 16

const scrollbackRows = check.integer(0, 100_000)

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
  if (handle.stdout) handle.stdout.dropsUnwanted = handle.screen !== undefined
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
  const scrollback = check.optional(checkScreen, given.screen, 'screen')
  checked.spec.screen = scrollback !== undefined
  if (scrollback) checked.spec.scrollback = scrollback
  checked.spec.terminal = checkSize(rows, cols, checked.spec.screen)
  checked.spec.stdio = [{ type: 'input' }, output, { type: 'stdout' }]
  // The host's values describe the host's terminal. The caller's `env` comes after these.
  checked.spec.program.env.overrides?.unshift('TERM=xterm-256color', 'COLUMNS', 'LINES')
}

/** How many rows of history to keep, or nothing if no screen is wanted. */
function checkScreen(value: unknown, name: string): number | undefined {
  if (typeof value === 'boolean') return value ? 0 : undefined
  if (typeof value !== 'object') throw check.wrongType(value, name, 'a boolean or an object')
  const { scrollback } = check.fields(value, name, ['scrollback'])
  return check.optional(scrollbackRows, scrollback, `${name}.scrollback`) ?? 0
}

function wantsStyles(options: unknown): boolean {
  return (
    check.optional(check.flag, check.fields(options, 'options', ['styles']).styles, 'options.styles') ?? false
  )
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
  /** Set while keys are being pressed, or text pasted. Later input waits for it, so that it stays in order. */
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

  async paste(text: string): Promise<void> {
    if (typeof text !== 'string') throw check.wrongType(text, 'text', 'a string')
    const screen = this.#screen()
    await this.#inTurn(async () => {
      const { bracketedPaste } = (await this.#refresh(screen)).report
      await this.#handle.input?.put(Buffer.from(pasted(text, bracketedPaste)))
    })
  }

  async screen(options: ScreenOptions = {}): Promise<Screen> {
    const withStyles = wantsStyles(options)
    return (await this.#refresh(this.#screen())).toScreen(withStyles)
  }

  async text(): Promise<string> {
    return (await this.#refresh(this.#screen())).toText()
  }

  screens(options: ScreenOptions = {}): AsyncIterable<Screen> {
    return this.#follow(this.#screen(), wantsStyles(options))
  }

  kill(signal: NodeJS.Signals, options?: { tree?: boolean | undefined }): void {
    this.#handle.kill(signal, options)
  }

  treeUsage(): Promise<TreeUsage> {
    return this.#handle.treeUsage()
  }

  ports(): Promise<Port[]> {
    return this.#handle.ports()
  }

  forward(port: number, options?: { localPort?: number | undefined }): Promise<Forward> {
    return this.#handle.forward(port, options)
  }

  refusedConnections(): Promise<RefusedConnection[]> {
    return this.#handle.refusedConnections()
  }

  appeared(): Promise<string[]> {
    return this.#handle.appeared()
  }

  waitFor(ready: Readiness): Promise<Ready> {
    return this.#handle.waitFor(ready)
  }

  async resize(size: Size): Promise<void> {
    const { rows, cols } = check.fields(size, 'size', ['rows', 'cols'])
    await this.#handle.ask({ type: 'resize', size: checkSize(rows, cols, this.#handle.screen !== undefined) })
  }

  async inspectForeground(): ReturnType<Terminal['inspectForeground']> {
    const answer = await this.#handle.ask({ type: 'foreground' })
    if (answer.type !== 'foreground') return undefined
    return { processGroupId: answer.processGroupId, inputWaiting: answer.inputWaiting }
  }

  async signalForeground(signal: NodeJS.Signals): Promise<number> {
    const answer = await this.#handle.ask({
      type: 'foreground',
      signal: signalFor(this.#handle.client, signal, 'signal'),
    })
    if (answer.type !== 'foreground')
      throw codedError('ESRCH', 'the terminal has exited, and has no foreground group')
    return answer.processGroupId
  }

  async terminate(): Promise<void> {
    this.#handle.terminate()
    await this.#handle.waitForExit()
    await this.#handle.client.await(this.done).catch(noop)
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

  #screen(): ScreenCopy {
    if (this.#handle.screen) return this.#handle.screen
    throw check.invalid('this terminal has no screen; start it with screen: true')
  }

  async #refresh(screen: ScreenCopy): Promise<ScreenCopy> {
    const handle = this.#handle
    await handle.ask({ type: 'screen' })
    // A tree that is gone takes no questions. Its last screen comes before it closes.
    if (handle.proof.given) await handle.client.await(handle.closed)
    return screen
  }

  async *#follow(screen: ScreenCopy, withStyles: boolean): AsyncGenerator<Screen> {
    const handle = this.#handle
    for (let version = -1; ;) {
      const isLast = handle.settled
      await this.#refresh(screen)
      const frame = pause(FRAME_MS)
      if (version !== screen.version) {
        version = screen.version
        yield screen.toScreen(withStyles)
      }
      if (isLast) return
      const change = deferred()
      const look = (): void =>
        void ((screen.isStale || screen.version !== version || handle.settled) && change.resolve())
      const stops = [screen.watch(look), handle.watch(look)]
      await handle.client.await(Promise.all([change.promise, frame]))
      for (const stop of stops) stop()
    }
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
    const { screen, input, client } = this.#handle
    for (const key of keys) {
      const inApplicationMode =
        screen && key.application !== key.normal && (await this.#refresh(screen)).report.applicationKeys
      await input?.put(Buffer.from(inApplicationMode ? key.application : key.normal))
      if (beginsSequence(key)) await client.await(pause(ESCAPE_PAUSE_MS))
    }
  }
}
