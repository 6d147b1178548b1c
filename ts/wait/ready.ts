// `waitFor`: waits until a tree has printed something, or listens on a port.

import { inspect } from 'node:util'
import type { Readiness, Ready } from '../../index.js'
import type { CommandHandle } from '../command/handle.ts'
import type { Reader } from '../command/reader.ts'
import { describeCommand, describeOutcome, lastLines } from '../describe.ts'
import { codedError, messageOf } from '../errors.ts'
import * as check from '../spec/check.ts'
import { search } from './search.ts'
import { Wait } from './wait.ts'

const portNumber = check.integer(1, 65_535)

export async function waitFor(handle: CommandHandle, ready: Readiness): Promise<Ready> {
  const given = check.fields(ready, 'ready', ['output', 'port', 'timeoutMs', 'signal'])
  const pattern = check.optional(check.pattern, given.output, 'output')
  const port = given.port === true || check.optional(portNumber, given.port, 'port')
  const timeoutMs = check.optional(check.deadline, given.timeoutMs, 'timeoutMs')
  const signal = check.optional(check.abortSignal, given.signal, 'signal')
  const readers = Object.values(handle.collected)
  if (pattern === undefined && port === undefined) throw check.invalid('waitFor needs output, port or both')
  if (pattern !== undefined && readers.length === 0)
    throw check.invalid('output needs a stream that is collected, such as stdio.stdout: { maxBytes: 65536 }')
  signal?.throwIfAborted()

  const wait = new Wait(timeoutMs, signal)
  wait.atEnd(handle.watch(() => handle.hasEnded && wait.end()))
  const giveUp = async (goal: string): Promise<never> => {
    signal?.throwIfAborted()
    throw await notReady(handle, goal, timeoutMs)
  }
  const meet = async (): Promise<Ready> => {
    const result: Ready = {}
    if (pattern !== undefined) {
      const match = await search({ pattern, readers, fromStart: true, raw: false }, wait)
      result.match = match ?? (await giveUp(`print ${inspect(pattern)}`))
    }
    // This comes last, because a port can close again.
    if (port !== undefined) {
      const found = await wait.lookFor(async () =>
        (await handle.ports()).find((open) => port === true || open.port === port),
      )
      result.port = found?.port ?? (await giveUp(`listen on ${port === true ? 'any port' : `port ${port}`}`))
    }
    return result
  }
  return handle.session.await(meet()).finally(wait.end)
}

async function notReady(handle: CommandHandle, goal: string, timeoutMs: number | undefined): Promise<Error> {
  const { hasEnded, outcome, endedBy } = handle
  const cause: unknown = hasEnded && !outcome ? await handle.done.catch((error: unknown) => error) : undefined
  const when = !hasEnded
    ? `within ${timeoutMs} ms`
    : `before it ${outcome ? describeOutcome(outcome, endedBy) : `failed (${messageOf(cause)})`}`
  const quotes = Object.entries(handle.collected).map(([name, reader]) => lastLines(name, tail(reader)))
  const message = `${describeCommand(handle.argv)} did not ${goal} ${when}${quotes.join('')}`
  return codedError('NOT_READY', message, cause === undefined ? undefined : { cause })
}

function tail(reader: Reader): string {
  return reader.readFrom(Math.max(0, reader.totalBytes - 8192)).text
}
