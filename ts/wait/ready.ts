// `waitFor`: waits until a tree has printed something, listens on a port, or answers HTTP.

import { inspect } from 'node:util'
import type { Readiness, Ready } from '../../index.js'
import type { Reader } from '../command/reader.ts'
import { codedError, messageOf } from '../protocol/errors.ts'
import * as check from '../spec/check.ts'
import { noop } from '../support/async.ts'
import { describeCommand, describeOutcome, lastLines } from '../text/describe.ts'
import { FileReader } from './file.ts'
import { httpPath, HttpProbe } from './http.ts'
import { search } from './search.ts'
import type { Target } from './target.ts'
import { Wait } from './wait.ts'

const portNumber = check.integer(1, 65_535)

/** How long a last look at the ports or at a file may take, once the time is up. */
const LAST_LOOK_MS = 2000

/** A wait that ends later than this shows that the host was blocked, and could not ask. */
const LATE_MS = 100

const QUOTED_BYTES = 8192

export async function waitFor(handle: Target, ready: Readiness): Promise<Ready> {
  const given = check.fields(ready, 'ready', ['output', 'port', 'http', 'timeoutMs', 'signal'])
  const pattern = check.optional(check.pattern, given.output, 'output')
  const port = given.port === true || check.optional(portNumber, given.port, 'port')
  const path = check.optional(httpPath, given.http, 'http')
  const timeoutMs = check.optional(check.deadline, given.timeoutMs, 'timeoutMs')
  const signal = check.optional(check.abortSignal, given.signal, 'signal')
  const readers = Object.values(handle.collected)
  if ((pattern ?? port ?? path) === undefined) throw check.invalid('waitFor needs output, port or http')
  if (pattern !== undefined && readers.length === 0 && !handle.files) {
    throw check.invalid(
      'output needs a stream that is collected or goes to a file, such as stdio.stdout: { maxBytes: 65536 }',
    )
  }
  signal?.throwIfAborted()

  const wait = new Wait(timeoutMs, signal)
  wait.atEnd(handle.watch(() => handle.hasEnded && wait.end()))
  const giveUp = async (goal: string, remarks: string[] = []): Promise<never> => {
    signal?.throwIfAborted()
    throw await notReady(handle, goal, timeoutMs, remarks)
  }
  /** What became ready after the last look, or while the host was blocked, was still in time. */
  const lookOnceMore = async <T>(look: (last: Wait) => Promise<T | undefined>): Promise<T | undefined> => {
    if (handle.hasEnded || signal?.aborted) return undefined
    const last = new Wait(LAST_LOOK_MS, signal)
    return look(last).finally(last.end)
  }
  const only = port === true ? undefined : port
  const where = only === undefined ? 'any port' : `port ${only}`

  const findOutput = async (wanted: string | RegExp): Promise<string[]> => {
    const files = handle.files && handle.started.catch(noop).then(() => Object.values(fileReaders(handle)))
    const { match, omissions } = await search(
      { pattern: wanted, readers, files, fromStart: true, raw: false },
      wait,
    )
    if (match) return match
    if (readers.length === 0 && handle.pidWithin(0) > 0 && Object.keys(handle.files ?? {}).length === 0)
      omissions.push('it goes to a device or a pipe, which cannot be read back')
    const remarks =
      omissions.length > 0 ? [`Some of its output could not be searched: ${omissions.join('; ')}.`] : []
    return giveUp(`print ${inspect(wanted)}`, remarks)
  }
  const findPort = async (): Promise<number> => {
    const look = async (): Promise<number | undefined> =>
      (await handle.ports()).find((open) => (only ?? open.port) === open.port)?.port
    const found = (await wait.lookFor(look)) ?? (await lookOnceMore((last) => last.unlessOver(look())))
    return found ?? giveUp(`listen on ${where}`)
  }
  const findServer = async (wanted: string): Promise<number> => {
    const probe = new HttpProbe(handle, wanted)
    let found = await probe.firstHealthy(only, wait)
    if (wait.overdueMs > LATE_MS) found ??= await lookOnceMore((last) => probe.healthyNow(only, last))
    const remarks = [...probe.statuses]
      .slice(0, 10)
      .map(([number, status]) => `Port ${number} ${status ? `answered ${status}` : 'did not answer'}.`)
    return found ?? giveUp(`answer ${inspect(wanted)} on ${where}`, remarks)
  }
  const meet = async (): Promise<Ready> => {
    const result: Ready = {}
    if (pattern !== undefined) result.match = await findOutput(pattern)
    // These come last, because a port can close again.
    if (path !== undefined) result.port = await findServer(path)
    else if (port !== undefined) result.port = await findPort()
    return result
  }
  return handle.client.await(meet()).finally(wait.end)
}

/** Until a command has started, its files may hold what an earlier one wrote. */
function fileReaders(handle: Target): Record<string, FileReader> {
  const { files = {}, client } = handle
  if (handle.pidWithin(0) <= 0) return {}
  return Object.fromEntries(Object.entries(files).map(([name, file]) => [name, new FileReader(client, file)]))
}

async function notReady(
  handle: Target,
  goal: string,
  timeoutMs: number | undefined,
  remarks: string[],
): Promise<Error> {
  const { hasEnded, outcome, endedBy } = handle
  const cause: unknown = hasEnded && !outcome ? await handle.done.catch((error: unknown) => error) : undefined
  let when = ` within ${timeoutMs} ms`
  if (hasEnded)
    when = ` before it ${outcome ? describeOutcome(outcome, endedBy) : `failed (${messageOf(cause)})`}`
  else if (timeoutMs === undefined) when = ''
  const quotes = Object.entries(handle.collected).map(([name, reader]) => lastLines(name, tail(reader)))
  for (const [name, file] of Object.entries(fileReaders(handle))) {
    const wait = new Wait(LAST_LOOK_MS, undefined)
    quotes.push(
      lastLines(name, (await wait.unlessOver(file.tail(QUOTED_BYTES)).catch(noop).finally(wait.end)) ?? ''),
    )
  }
  const summary = [`${describeCommand(handle.argv)} did not ${goal}${when}`, ...remarks].join('\n')
  return codedError('NOT_READY', summary + quotes.join(''), cause === undefined ? undefined : { cause })
}

function tail(reader: Reader): string {
  return reader.readFrom(Math.max(0, reader.totalBytes - QUOTED_BYTES)).text
}
