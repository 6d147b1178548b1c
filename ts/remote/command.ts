// A link through a local command, the transport's command, whose stdin and stdout reach a shell on the far side.

import { isMainThread } from 'node:worker_threads'
import type { CommandTransportOptions } from '../../types/remote.js'
import { CommandHandle } from '../handle/handle.ts'
import { addon } from '../native/load.ts'
import { messageOf } from '../protocol/errors.ts'
import { defaultRuntime, type Transport } from '../runtime/runtime.ts'
import * as check from '../spec/check.ts'
import { checkSpawn } from '../spec/stdio.ts'
import { isWindows } from '../support/system.ts'
import { pause, settlesWithin } from '../support/timers.ts'
import { bootstrapScript, executableFor } from './bootstrap.ts'
import { Connection, makeTransport, QUOTE_BYTES, type EndReport, type Settings } from './connection.ts'

/** How long a command whose link has ended gets to exit by itself, and say why. */
const EXIT_MS = 300

/** How long `dispose` waits for a command that has been sent KILL. */
const KILLED_MS = 5000

/** If the far side is this machine, its helpers are in the command's tree, and must outlast their own trees' grace. */
const GRACE_MS = 5000

export const COMMAND_TRANSPORT_KEYS = ['leaseMs', 'env'] as const

export function viaCommand(argv: readonly string[], options: CommandTransportOptions = {}): Transport {
  check.fields(options, 'options', COMMAND_TRANSPORT_KEYS)
  return carriedBy(`'${check.texts(argv, 'argv')[0]}'`, argv, options)
}

export function carriedBy(
  name: string,
  argv: readonly string[],
  { leaseMs, env }: CommandTransportOptions,
): Transport {
  const checked = checkSpawn({
    argv,
    env,
    inheritEnv: 'all',
    tag: 'spawnkeep:transport',
    graceMs: GRACE_MS,
    drainMs: 0,
    stdio: { stderr: { maxBytes: QUOTE_BYTES } },
  })
  return makeTransport(name, leaseMs, (settings) => {
    const client = defaultRuntime.client()
    // The engine reads and writes its end of this socket, so the event loop has no part in the link.
    const output = addon().socketPair(!isMainThread)
    let input: typeof output | undefined
    try {
      // On Windows, a read that waits on a pipe holds up every write to it, so each direction has its own.
      if (isWindows) input = addon().socketPair(!isMainThread)
      const ends = [input ?? output, output].map(([, fd]) => ({ type: 'host', fd }) as const)
      const spec = { ...checked.spec, stdio: [...ends, ...checked.spec.stdio.slice(2)], carriesLink: true }
      const transportCommand = new CommandHandle(client, { ...checked, spec })
      transportCommand.unref()
      return new CommandConnection(settings, transportCommand, output[0], input?.[0])
    } finally {
      for (const fd of [...output, ...(input ?? [])]) addon().closeDescriptor(fd)
    }
  })
}

class CommandConnection extends Connection {
  readonly #transportCommand: CommandHandle
  #stage: 'probing' | 'scriptSent' | 'uploaded' = 'probing'
  #holdsReleasedTree = false

  constructor(
    settings: Settings,
    transportCommand: CommandHandle,
    socket: number,
    writeSocket: number | undefined,
  ) {
    super(settings, socket, writeSocket)
    this.#transportCommand = transportCommand
  }

  /** A login profile can eat stdin, so only this line is sent, again and again, until a shell runs it. */
  protected async run(): Promise<void> {
    for (
      let ms = 100;
      this.#stage === 'probing' && !this.ending.aborted && this.state === 'connecting';
      ms = Math.min(2 * ms, 1000)
    ) {
      // With two spaces, so that an echo of the input does not pass for its output.
      this.client.native.writeRaw(Buffer.from(`\necho; echo ${this.nonce}  ready\n`))
      await pause(ms)
    }
  }

  protected onScriptMessage(message: string): void {
    const [word, arch = ''] = message.split(' ')
    const { nonce, leaseMs } = this
    const executable = word === 'upload' ? executableFor(arch) : undefined
    if (word === 'ready' && this.#stage === 'probing') {
      this.#stage = 'scriptSent'
      this.client.native.writeRaw(
        Buffer.from(bootstrapScript({ nonce, leaseMs, upload: `upload-${nonce}`, fromStdin: true })),
      )
    } else if (executable && this.#stage === 'scriptSent') {
      this.#stage = 'uploaded'
      this.client.native.writeRaw(executable.bytes)
    }
  }

  /** If the far side is this machine, a released tree is inside the command's, which must then outlive the host. */
  onRelease(): void {
    this.#holdsReleasedTree = true
    this.#transportCommand.request({ type: 'setReleased', released: true })
  }

  protected async cleanUp(): Promise<EndReport> {
    const transportCommand = this.#transportCommand
    const exited = !this.closedEarly && (await settlesWithin(transportCommand.done, EXIT_MS))
    const how = ({ exitCode, signal }: Awaited<typeof transportCommand.done>): string =>
      `${transportCommand.argv[0]} ${signal ? `was killed by ${signal}` : `exited with code ${exitCode}`}`
    const fate = exited ? await transportCommand.done.then(how, messageOf) : ''
    const stderr = transportCommand.collected.stderr?.readFrom(0).text.trim()
    if (this.#holdsReleasedTree && !this.closedEarly) {
      transportCommand.kill('SIGKILL')
      await transportCommand.release()
    } else {
      transportCommand.terminate()
      const gone = await settlesWithin(transportCommand.closed, EXIT_MS)
      // A client that never connected has no trees that need the rest of the grace.
      if (!gone && this.closedEarly) {
        transportCommand.kill('SIGKILL', { tree: true })
        await settlesWithin(transportCommand.closed, KILLED_MS)
      }
    }
    return { details: [fate, stderr && `stderr: ${stderr}`] }
  }
}
