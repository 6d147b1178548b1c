// Asks a tree's own ports whether they answer HTTP.

import type { ClientRequest } from 'node:http'
import type { Port } from '../../index.js'
import { noop } from '../async.ts'
import type { CommandHandle } from '../command/handle.ts'
import * as check from '../spec/check.ts'
import type { Wait } from './wait.ts'

/** The most ports that are asked at once. */
const MAX_REQUESTS = 64

/** A way to reach one of the tree's ports from the host. */
interface Route {
  address: string
  port: number
  close?(): Promise<void>
}

export function httpPath(value: unknown, name: string): string {
  const path = check.text(value, name)
  if (!path.startsWith('/'))
    throw check.invalid(`${name} must be a path that begins with '/', such as '/health'`)
  return path.replace(/[^!-~]+/gu, (text) => encodeURI(Buffer.from(text).toString()))
}

export class HttpProbe {
  /** What each port said last, for the message of a wait that fails. */
  readonly answers = new Map<number, string>()
  readonly #handle: CommandHandle
  readonly #path: string
  /** A port that never answers keeps one request, and holds up no other port. */
  readonly #asking = new Set<string>()

  constructor(handle: CommandHandle, path: string) {
    this.#handle = handle
    this.#path = path
  }

  /** Resolves with the first port to answer with a status below 400, or with nothing once `wait` is over. */
  firstHealthy(only: number | undefined, wait: Wait): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      const askEach = async (): Promise<undefined> => {
        for (const port of await this.#handle.ports()) {
          const key = `${port.address} ${port.port}`
          if ((only ?? port.port) !== port.port || this.#asking.has(key) || this.#asking.size >= MAX_REQUESTS)
            continue
          this.#asking.add(key)
          void this.#isHealthy(port, wait).then((isHealthy) =>
            isHealthy ? resolve(port.port) : this.#asking.delete(key),
          )
        }
      }
      wait.lookFor(askEach).then(resolve, reject)
    })
  }

  async #isHealthy(port: Port, wait: Wait): Promise<boolean> {
    if (!this.answers.has(port.port)) this.answers.set(port.port, 'did not answer')
    let route: Route | undefined
    try {
      route = await routeTo(this.#handle, port)
      const status = await statusOf(route, port.port, this.#path, wait)
      this.answers.set(port.port, `answered ${status}`)
      return status < 400
    } catch (error) {
      // A status says more than the reset that follows when the server ends.
      if (!wait.isOver && !this.answers.get(port.port)?.startsWith('answered'))
        this.answers.set(port.port, `failed with ${(error as NodeJS.ErrnoException).code}`)
      return false
    } finally {
      route?.close?.().catch(noop)
    }
  }
}

async function routeTo(handle: CommandHandle, { address, port, isolated }: Port): Promise<Route> {
  if (handle.session.link ?? isolated) return handle.forward(port)
  return { address: { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address, port }
}

/** The body is never read, since it may be endless. */
async function statusOf(route: Route, port: number, path: string, wait: Wait): Promise<number> {
  const { get } = await import('node:http')
  let request: ClientRequest | undefined
  const answer = new Promise<number>((resolve, reject) => {
    // An agent of its own has no proxy. Development servers refuse a `Host` that they do not know.
    const options = {
      host: route.address,
      port: route.port,
      path,
      agent: false,
      headers: { host: `localhost:${port}` },
    }
    request = get(options, (response) => resolve(response.on('error', reject).statusCode ?? 500)).on(
      'error',
      reject,
    )
  })
  try {
    return (await wait.unlessOver(answer)) ?? Promise.reject(new Error('the wait is over'))
  } finally {
    request?.destroy()
  }
}
