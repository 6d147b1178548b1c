// A forward to a tree on a far side. The host listens, and each connection crosses the link as a stream of its own.

import { once } from 'node:events'
import { createServer, type AddressInfo, type Socket } from 'node:net'
import { Writable } from 'node:stream'
import type { Command } from '../command/command.ts'
import { Input } from '../command/input.ts'
import type { Listener, EngineClient } from '../engine/client.ts'
import type { CommandEvent } from '../native/events.ts'
import type { Request } from '../protocol/wire.ts'
import { noop } from '../support/async.ts'
import { ADDRESS, type Opening } from './opening.ts'

/** The most of one connection's bytes that wait in the host, in each direction. It is small because there may be hundreds. */
const WINDOW_BYTES = 1 << 20

export async function listenInHost(tree: Command, port: number, localPort: number): Promise<Opening> {
  const connections = new Set<Connection>()
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    // The client holds the event loop for the forward as a whole.
    socket.unref()
    const connection = new Connection(tree, port, socket)
    connections.add(connection)
    socket.once('close', () => connections.delete(connection))
  })
  await once(server.listen({ host: ADDRESS, port: localPort, backlog: 1024 }), 'listening')
  // A failure to accept one connection leaves the port open.
  server.unref().on('error', noop)
  const stopListening = (): void => void (server.listening && server.close())
  return {
    port: (server.address() as AddressInfo).port,
    closed: new Promise((resolve) => server.once('close', resolve)),
    stopListening,
    cut() {
      stopListening()
      for (const connection of connections) connection.cut()
    },
  }
}

class Connection implements Listener {
  readonly client: EngineClient
  readonly id: number
  readonly #socket: Socket
  readonly #input: Input
  /** Bytes that the client has taken, and for which the far side has had no new credit. */
  #owed = 0

  constructor({ client, id: tree }: Command, port: number, socket: Socket) {
    this.client = client
    this.id = client.register(this)
    this.#socket = socket
    this.#input = new Input(this)
    client.start(this.id, { connect: { tree, port, window: WINDOW_BYTES } })
    socket.on('error', () => this.cut())
    socket.pipe(new Writable({ ...this.#input.writableMethods(), highWaterMark: WINDOW_BYTES / 2 }))
  }

  request(request: Request): void {
    this.client.request(this.id, request)
  }

  /** Resets both sides, so that neither takes what it has for the whole. */
  cut(): void {
    this.request({ type: 'terminate', signal: 'SIGKILL', cause: 'terminate' })
    if (!this.#socket.destroyed) this.#socket.resetAndDestroy()
  }

  receive(event: CommandEvent): void {
    const socket = this.#socket
    if (event.type === 'written') return this.#input.onWritten(event.failure)
    if (socket.destroyed) return
    if (event.type === 'output') socket.write(event.bytes, () => this.#repay(event.bytes.length))
    else if (event.type === 'outputEnded') socket.end()
    else if (event.type === 'closed') this.#finish()
  }

  abandon(): void {
    this.cut()
  }

  /** The client first gets all that has come, even if the connection has broken. */
  #finish(): void {
    const socket = this.#socket
    socket.unpipe().resume()
    if (socket.writableEnded) socket.destroySoon()
    else socket.write('', () => this.cut())
  }

  #repay(bytes: number): void {
    this.#owed += bytes
    if (this.#owed < WINDOW_BYTES / 4) return
    this.request({ type: 'credit', fd: 0, bytes: this.#owed })
    this.#owed = 0
  }
}
