// A command with its streams: what `spawn` returns, and what `run`, terminals and jobs are built on.

import { resolve } from 'node:path'
import type { Writable } from 'node:stream'
import type { Handle } from '../../types/seam.js'
import { noop } from '../async.ts'
import type { CommandEvent, Spec } from '../native/types.ts'
import type { Session } from '../session.ts'
import type { CheckedSpec } from '../spec/command.ts'
import { nextTick } from '../timers.ts'
import { Command } from './command.ts'
import { Input } from './input.ts'
import { OutputStream } from './output.ts'
import { Reader } from './reader.ts'

const NAMES = [undefined, 'stdout', 'stderr'] as const

export class CommandHandle extends Command implements Handle {
  readonly stdin: Writable | undefined
  readonly stdout: OutputStream | undefined
  readonly stderr: OutputStream | undefined
  readonly collected: { stdout?: Reader; stderr?: Reader } = {}
  readonly input: Input | undefined
  /** By descriptor. */
  readonly #outputs: (OutputStream | Reader | undefined)[] = []
  readonly #maySpill: boolean

  constructor(session: Session, checked: CheckedSpec) {
    super(session, checked)
    const asked = checked.spec.stdio
    this.#maySpill = asked.some((entry) => entry.type === 'collect' && entry.spill !== undefined)
    if (session.link) checked.spec = withoutHostDescriptors(checked.spec)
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
      case 'written':
        return this.input?.onWritten(event.failure)
      default:
        return super.receive(event)
    }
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
    for (const output of this.#outputs) output?.finish(output instanceof Reader ? undefined : cutShort)
    this.session.hasSpilled ||= this.#maySpill && Object.values(this.collected).some(hasSpillFile)
    this.input?.fail(error)
    // After the callbacks of the writes that have just failed.
    if (this.stdin) nextTick(() => this.stdin?.destroy())
  }
}

function hasSpillFile(reader: Reader): boolean {
  return reader.native.snapshot({ bytes: 0 }).spillPath !== undefined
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
