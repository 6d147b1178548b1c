// A command with its streams: what `spawn` returns, and what `run`, terminals and jobs are built on.

import { resolve } from 'node:path'
import { Readable, type Writable } from 'node:stream'
import type { Forward, Handle, Readiness, Ready } from '../../index.js'
import { Channel } from '../command/channel.ts'
import { Command } from '../command/command.ts'
import { Input } from '../command/input.ts'
import { OutputStream } from '../command/output.ts'
import { Reader } from '../command/reader.ts'
import { ScreenCopy } from '../command/screen.ts'
import { Transcript } from '../command/transcript.ts'
import type { EngineClient } from '../engine/client.ts'
import type { CommandEvent } from '../native/events.ts'
import type { OutputFile, Spec } from '../protocol/wire.ts'
import type { CheckedSpec } from '../spec/command.ts'
import { noop } from '../support/async.ts'
import { nextTick, settlesWithin } from '../support/timers.ts'
import { forwarding, waiting } from './reach.ts'

const NAMES = [undefined, 'stdout', 'stderr'] as const

/** A little more than the engine gives the renderers of a tree that has been terminated. */
const RENDERING_MS = 3000

export class CommandHandle extends Command implements Handle {
  readonly stdin: Writable | undefined
  readonly stdout: OutputStream | undefined
  readonly stderr: OutputStream | undefined
  readonly collected: { stdout?: Reader; stderr?: Reader } = {}
  readonly extra: Record<number, Channel> = {}
  readonly input: Input | undefined
  /** The pipes at higher descriptors that only spawnkeep itself uses. `side-pipes.ts` asks for them. */
  sideInput: Input | undefined
  sideOutput: Reader | undefined
  /** Resolves once the command no longer needs the host for what `sideInput` brings it. */
  sideInputWritten: Promise<void> | undefined
  /** Set if the outputs are also collected as decoded or plain text. */
  readonly transcripts: { stdout?: Transcript; stderr?: Transcript } | undefined
  readonly hasTerminal: boolean
  /** Set if the terminal has an emulated screen. */
  readonly screen: ScreenCopy | undefined
  /** Set if an output goes to a file. Those that can be read back are listed by the time that the command starts. */
  files: { stdout?: OutputFile; stderr?: OutputFile } | undefined
  /** By descriptor. The transcripts are numbered after those. */
  readonly #outputs: (OutputStream | Reader | Channel | undefined)[] = []
  readonly #maySpill: boolean

  constructor(client: EngineClient, checked: CheckedSpec) {
    super(client, checked.shownArgv ?? checked.spec.program.argv, checked.tag)
    const asked = checked.spec.stdio
    this.#maySpill = asked.some((entry) => entry.type === 'collect' && entry.spill !== undefined)
    this.hasTerminal = checked.spec.terminal !== undefined
    if (checked.spec.screen) this.screen = new ScreenCopy(checked.spec.scrollback ?? 0)
    if (asked.some(({ type }) => type === 'file')) this.files = {}
    if (client.link) checked.spec = withoutHostDescriptors(checked.spec)
    else anchorSpills(checked.spec)
    const readers = this.launch(checked)

    // The command is already on its way, so making its streams costs it nothing.
    if (checked.spec.stdio[0]?.type === 'input') this.input = new Input(this)
    if (this.aborted) this.input?.fail()
    if (checked.input) {
      this.input?.write(checked.input, noop)
      this.input?.end()
    } else if (asked[0]?.type === 'input') {
      this.stdin = this.input?.toStream()
    } else if (this.input) {
      const stream = process.stdin.pipe(this.input.toStream())
      void this.done.catch(noop).then(() => process.stdin.unpipe(stream))
    }
    for (const fd of [1, 2] as const) {
      const { type } = checked.spec.stdio[fd] ?? {}
      if (type === 'collect')
        this.#outputs[fd] = this.collected[NAMES[fd]] = new Reader(this, fd, readers[fd])
      if (type !== 'output') continue
      const stream = (this.#outputs[fd] = new OutputStream(this, fd))
      if (asked[fd]?.type === 'host') copy(stream, process[NAMES[fd]])
      else if (fd === 1) this.stdout = stream
      else this.stderr = stream
    }
    for (let fd = 3; fd < asked.length; fd++) {
      const type = asked[fd]?.type
      if (type === 'duplex') this.#outputs[fd] = this.extra[fd] = new Channel(this, fd)
      if (type === 'input') this.sideInput = new Input(this, fd)
      if (type === 'collect') this.#outputs[fd] = this.sideOutput = new Reader(this, fd, readers[fd])
    }
    if (checked.spec.transcripts === undefined) return
    this.transcripts = {}
    for (const [index, { fd }] of checked.spec.transcripts.entries()) {
      const stream = asked.length + index
      const transcript = (this.#outputs[stream] = new Transcript(this, stream, readers[stream]))
      this.transcripts[fd === 1 ? 'stdout' : 'stderr'] = transcript
    }
  }

  waitFor(ready: Readiness): Promise<Ready> {
    return waiting().waitFor(this, ready)
  }

  async forward(port: number, options?: { localPort?: number | undefined }): Promise<Forward> {
    return await forwarding().forward(this, port, options)
  }

  override async release(): Promise<void> {
    await super.release()
    if (this.sideInputWritten) await this.client.await(this.sideInputWritten)
  }

  /** Waits a bounded time for the last screen and text of a tree that is gone, which may still be on their way. */
  async finishRendering(): Promise<void> {
    if (this.screen ?? this.transcripts) await this.client.await(settlesWithin(this.closed, RENDERING_MS))
  }

  /** Gives back the collectors' memory, for when nobody will read them again. */
  freeOutput(): void {
    for (const output of this.#outputs) if (output instanceof Reader) output.native.settle(true)
  }

  override receive(event: CommandEvent): void {
    switch (event.type) {
      case 'output':
        return this.#outputs[event.fd]?.accept(event.bytes, event.offset)
      case 'grew':
        return (this.#outputs[event.fd] as Reader).notify()
      case 'outputEnded':
        super.receive(event)
        return this.#outputs[event.fd]?.finish(event.failure ? this.readError : undefined)
      case 'outputCut': {
        const output = this.#outputs[event.fd]
        if (output instanceof Reader) output.noteCut()
        return
      }
      case 'written':
        return (event.fd === 0 ? this.input : (this.extra[event.fd]?.input ?? this.sideInput))?.onWritten(
          event.failure,
        )
      case 'transcribed': {
        const transcript = this.#outputs[event.stream]
        if (transcript instanceof Transcript) transcript.progress = event.progress
        return
      }
      case 'screenRows':
        return this.screen?.addRows(event.rows)
      case 'screen':
        return this.screen?.update(event.screen)
      case 'screenChanged':
        return this.screen?.noteChange()
      case 'writesToFile':
        if (this.files) this.files[event.fd === 1 ? 'stdout' : 'stderr'] = event.file
        return
      default:
        return super.receive(event)
    }
  }

  /** A stream begins to flow a tick after it gets a listener, who may have come as early as anybody could. */
  protected override hasUnreadOutput(): boolean {
    return this.#outputs.some((output) => output instanceof Readable && output.readableLength > 0)
  }

  protected override updateHold(): void {
    super.updateHold()
    if (!this.settled) return
    this.stdout?.holdWhileRead()
    this.stderr?.holdWhileRead()
  }

  protected override close(error: Error | undefined): void {
    super.close(error)
    const cutShort = this.proof.given && this.outcome ? undefined : error
    for (const output of this.#outputs) {
      // A command that has started and is lost may still be writing.
      if (output instanceof Reader && this.pid !== -1) output.noteCut()
      output?.finish(output instanceof Reader ? undefined : cutShort)
      if (output instanceof Channel) output.input.fail(error)
    }
    this.client.hasSpilled ||=
      this.#maySpill && Object.values(this.collected).some(({ spillPath }) => spillPath !== undefined)
    this.input?.fail(error)
    this.sideInput?.fail(error)
    // After the callbacks of the writes that have just failed.
    if (this.stdin) nextTick(() => this.stdin?.destroy())
  }
}

/** A far side cannot inherit a descriptor, so the host copies its bytes instead. */
function withoutHostDescriptors(spec: Spec): Spec {
  const stdio = spec.stdio.map((entry, fd) =>
    entry.type === 'host' ? ({ type: fd === 0 ? 'input' : 'output' } as const) : entry,
  )
  return { ...spec, stdio, shareGroup: false }
}

/** A spill file is made later, when the host may be in another directory. */
function anchorSpills(spec: Spec): void {
  for (const entry of spec.stdio) {
    if (entry.type === 'collect' && entry.spill?.dir !== undefined) entry.spill.dir = resolve(entry.spill.dir)
  }
}

/** Like `pipe`, without a set of listeners on the host's stream for each command. */
function copy(from: OutputStream, to: Writable): void {
  from.on('data', (chunk: Buffer) => {
    from.pause()
    to.write(chunk, () => from.resume())
  })
}

/** Starts a command in a way of its own, such as with more descriptors. It may change `checked`. */
export type Starter = (checked: CheckedSpec, start: (checked: CheckedSpec) => CommandHandle) => CommandHandle
