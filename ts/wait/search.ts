// Searches a command's collected output for as long as a wait lasts.

import type { Reader } from '../command/reader.ts'
import { MAX_MS } from '../spec/check.ts'
import { Matcher } from './matcher.ts'
import { Pattern, type Match } from './pattern.ts'
import { Wait } from './wait.ts'

/** A slow pattern gets at least this long for the text that is already there, even if the time is up. */
const ALLOWANCE_MS = 100

interface Search {
  pattern: string | RegExp
  readers: Reader[]
  /** Whether to search all that is in memory, or only what has come since the mark. */
  fromStart: boolean
  /** Whether the pattern may match escape sequences too. */
  raw: boolean
}

/** Resolves at the first match, or else once the wait is over. It does not end the wait. */
export async function search(
  { readers, fromStart, raw, ...rest }: Search,
  wait: Wait,
): Promise<Match | undefined> {
  const pattern = new Pattern(rest.pattern)
  let match: Match | undefined
  let stage = new Wait(wait.isOver ? 0 : undefined, undefined)
  const onMatch = (found: Match): void => {
    match ??= found
    stage.end()
  }
  const streams = readers.map((reader) => ({ reader, matcher: new Matcher(pattern, raw, onMatch) }))

  wait.atEnd(stage.end)
  for (const { reader, matcher } of streams)
    if (!stage.isOver) stage.atEnd(reader.tap(matcher.push, fromStart))
  await stage.ended

  // The last bytes may have reached the collectors only.
  for (const { reader, matcher } of streams) if (!match) reader.replay(matcher.push, fromStart)
  const slow = streams.flatMap(({ matcher }) => matcher.busy ?? [])
  if (!match && slow.length > 0) {
    stage = new Wait(Math.min(Math.max(wait.remainingMs, ALLOWANCE_MS), MAX_MS), wait.signal)
    void Promise.all(slow).then(stage.end)
    await stage.ended
  }
  pattern.abandon()
  return match
}
