// Asks a tree's own ports whether they answer HTTP.

import type { Command } from '../command/command.ts'
import * as check from '../spec/check.ts'
import { deferred } from '../support/async.ts'
import type { Wait } from './wait.ts'

/** The most ports that are asked at once. */
const MAX_REQUESTS = 64

/** The most of an answer that is read. Its body never is, since that may be endless. */
const MAX_HEAD_BYTES = 16 << 10

/** An answer that only says that the real one is on its way. */
const INTERIM = /^HTTP\/1\.\d 1\d\d[^]*?\r?\n\r?\n/

export function httpPath(value: unknown, name: string): string {
  const path = check.text(value, name)
  if (!path.startsWith('/'))
    throw check.invalid(`${name} must be a path that begins with '/', such as '/health'`)
  return path.replace(/[^!-~]+/gu, (text) => encodeURI(Buffer.from(text).toString()))
}

export class HttpProbe {
  /** Each port that has been asked, with the last status that it gave. */
  readonly statuses = new Map<number, number | undefined>()
  readonly #handle: Command
  readonly #path: string

  constructor(handle: Command, path: string) {
    this.#handle = handle
    this.#path = path
  }

  /** Resolves with the first port to answer with a status below 400, or with nothing once `wait` is over. */
  firstHealthy(only: number | undefined, wait: Wait): Promise<number | undefined> {
    const asking = new Set<number>()
    return new Promise((resolve, reject) => {
      const look = async (): Promise<undefined> => {
        for (const answered of await this.#askEach(only, wait, asking, resolve)) answered.catch(reject)
      }
      wait.lookFor(look).then(resolve, reject)
    })
  }

  /** The same, but it asks each port only once. */
  healthyNow(only: number | undefined, wait: Wait): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      const answered = this.#askEach(only, wait, new Set(), resolve).then((all) => Promise.all(all))
      wait.unlessOver(answered).then(() => resolve(undefined), reject)
    })
  }

  /** A port that never answers stays in `asking`. It keeps its one request, and holds up no other port. */
  async #askEach(
    only: number | undefined,
    wait: Wait,
    asking: Set<number>,
    onHealthy: (port: number) => void,
  ): Promise<Promise<void>[]> {
    const ask = async (port: number): Promise<void> => {
      if ((only ?? port) !== port || asking.has(port) || asking.size >= MAX_REQUESTS || wait.isOver) return
      asking.add(port)
      this.statuses.set(port, this.statuses.get(port))
      const status = await statusOf(this.#handle, port, this.#path, wait)
      asking.delete(port)
      if (status === undefined) return
      this.statuses.set(port, status)
      if (status < 400) onHealthy(port)
    }
    return (await this.#handle.ports()).map(({ port }) => ask(port))
  }
}

/** The engine makes the connection, as it does for `forward`. So it reaches this tree, wherever that is, and no other. */
async function statusOf(
  { client, id: tree }: Command,
  port: number,
  path: string,
  wait: Wait,
): Promise<number | undefined> {
  const status = deferred<number | undefined>()
  let head = ''
  const id = client.register({
    receive(event) {
      if (event.type === 'outputEnded' || event.type === 'closed') status.resolve(undefined)
      if (event.type !== 'output') return
      head += event.bytes.toString('latin1')
      while (INTERIM.test(head)) head = head.replace(INTERIM, '')
      const code = /^HTTP\/1\.\d ([2-9]\d\d)/.exec(head)?.[1]
      if (code !== undefined) status.resolve(Number(code))
    },
    abandon: () => status.resolve(undefined),
  })
  client.start(id, { connect: { tree, port, window: MAX_HEAD_BYTES } })
  // Development servers refuse a `Host` that they do not know.
  client.native.write(
    id,
    0,
    Buffer.from(
      `GET ${path} HTTP/1.1\r\nHost: localhost:${port}\r\nAccept: */*\r\nConnection: close\r\n\r\n`,
    ),
  )
  // A reset could end a server that speaks another protocol, and does not expect one.
  return wait
    .unlessOver(status.promise)
    .finally(() => client.usable && client.request(id, { type: 'closeOutput', fd: 0 }))
}
