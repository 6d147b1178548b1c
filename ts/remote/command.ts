// A link through a local command, the carrier, whose stdin and stdout reach a shell on the far side.

import type { CommandTransportOptions } from '../../types/remote.js'
import {
  addon,
  check,
  checkSpawn,
  CommandHandle,
  defaultRuntime,
  isWindows,
  messageOf,
  timers,
} from '../core.ts'
import type { Transport } from '../runtime.ts'
import { bootstrapScript, executableFor } from './bootstrap.ts'
import { Connection, makeTransport, QUOTE_BYTES, type EndReport, type Settings } from './connection.ts'

/** How long a carrier whose link has ended gets to exit by itself, and say why. */
const CARRIER_EXIT_MS = 300

/** How long `dispose` waits for a carrier that has been sent KILL. */
const KILLED_CARRIER_MS = 5000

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
    drainMs: 0,
    stdio: { stderr: { maxBytes: QUOTE_BYTES } },
  })
  return makeTransport(name, leaseMs, (settings) => {
    const session = defaultRuntime.session()
    // The engine reads and writes its end of this socket, so the event loop has no part in the link.
    const output = addon().socketPair()
    let input: typeof output | undefined
    try {
      // On Windows, a read that waits on a pipe holds up every write to it, so each direction has its own.
      if (isWindows) input = addon().socketPair()
      const ends = [input ?? output, output].map(([, fd]) => ({ type: 'host', fd }) as const)
      const spec = { ...checked.spec, stdio: [...ends, ...checked.spec.stdio.slice(2)], carriesLink: true }
      const carrier = new CommandHandle(session, { ...checked, spec })
      carrier.unref()
      return new CommandConnection(settings, carrier, output[0], input?.[0])
    } finally {
      for (const fd of [...output, ...(input ?? [])]) addon().closeDescriptor(fd)
    }
  })
}

class CommandConnection extends Connection {
  readonly #carrier: CommandHandle
  #stage: 'probing' | 'scriptSent' | 'uploaded' = 'probing'
  #holdsReleasedTree = false

  constructor(settings: Settings, carrier: CommandHandle, socket: number, writeSocket: number | undefined) {
    super(settings, socket, writeSocket)
    this.#carrier = carrier
  }

  /** A login profile can eat stdin, so only this line is sent, again and again, until a shell runs it. */
  protected async run(): Promise<void> {
    for (
      let ms = 100;
      this.#stage === 'probing' && !this.ending.aborted && this.state === 'connecting';
      ms = Math.min(2 * ms, 1000)
    ) {
      // With two spaces, so that an echo of the input does not pass for its output.
      this.session.native.writeRaw(Buffer.from(`\necho; echo ${this.nonce}  ready\n`))
      await timers.pause(ms)
    }
  }

  protected onScriptMessage(message: string): void {
    const [word, arch = ''] = message.split(' ')
    const { nonce, leaseMs } = this
    const executable = word === 'upload' ? executableFor(arch) : undefined
    if (word === 'ready' && this.#stage === 'probing') {
      this.#stage = 'scriptSent'
      this.session.native.writeRaw(
        Buffer.from(bootstrapScript({ nonce, leaseMs, upload: `upload-${nonce}`, fromStdin: true })),
      )
    } else if (executable && this.#stage === 'scriptSent') {
      this.#stage = 'uploaded'
      this.session.native.writeRaw(executable.bytes)
    }
  }

  /** If the far side is this machine, a released tree is inside the carrier's, which must then outlive the host. */
  onRelease(): void {
    this.#holdsReleasedTree = true
    this.#carrier.request({ type: 'setReleased', released: true })
  }

  protected async cleanUp(): Promise<EndReport> {
    const carrier = this.#carrier
    const exited = !this.closedEarly && (await timers.settlesWithin(carrier.done, CARRIER_EXIT_MS))
    const how = ({ exitCode, signal }: Awaited<typeof carrier.done>): string =>
      `${carrier.argv[0]} ${signal ? `was killed by ${signal}` : `exited with code ${exitCode}`}`
    const fate = exited ? await carrier.done.then(how, messageOf) : ''
    const stderr = carrier.collected.stderr?.readFrom(0).text.trim()
    if (this.#holdsReleasedTree && !this.closedEarly) {
      carrier.kill('SIGKILL')
      await carrier.release()
    } else {
      carrier.terminate()
      const gone = await timers.settlesWithin(carrier.closed, CARRIER_EXIT_MS)
      // A client that never connected has no trees that need the rest of the grace.
      if (!gone && this.closedEarly) {
        carrier.kill('SIGKILL', { tree: true })
        await timers.settlesWithin(carrier.closed, KILLED_CARRIER_MS)
      }
    }
    return { details: [fate, stderr && `stderr: ${stderr}`] }
  }
}
