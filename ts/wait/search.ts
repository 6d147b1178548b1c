// Searches a command's output for as long as a wait lasts.

import type { Reader } from '../command/reader.ts'
import { messageOf } from '../protocol/errors.ts'
import * as check from '../spec/check.ts'
import type { FileReader } from './file.ts'
import { Matcher } from './matcher.ts'
import { Pattern, type Match } from './pattern.ts'
import { Wait } from './wait.ts'

/** The output that is already there gets up to this long, even if the time is up. A slow pattern gives up sooner. */
const LAST_SEARCH_MS = 2000

interface Search {
  pattern: string | RegExp
  readers: Reader[]
  /** The outputs that go to files, which are known once the command has started. */
  files?: Promise<FileReader[]> | undefined
  /** Whether to search all that is in memory, or only what has come since the mark. */
  fromStart: boolean
  /** Whether the pattern may match escape sequences too. */
  raw: boolean
}

export interface Result {
  match: Match | undefined
  /** Without a match, a clause for each reason why some of the output was not searched. */
  omissions: string[]
}

/** Resolves at the first match, or else once the wait is over. It does not end the wait. */
export async function search({ readers, fromStart, raw, ...rest }: Search, wait: Wait): Promise<Result> {
  const pattern = new Pattern(rest.pattern, wait)
  const stage = new Wait(wait.isOver ? 0 : undefined, undefined)
  const [matchers, files, omissions]: [Matcher[], FileReader[], string[]] = [[], [], []]
  let lastStage: Wait | undefined
  let match: Match | undefined
  const addMatcher = (): Matcher => {
    const matcher = new Matcher(pattern, raw, (found) => {
      match ??= found
      pattern.abandon()
      stage.end()
      lastStage?.end()
    })
    matchers.push(matcher)
    return matcher
  }
  const follow = (file: FileReader): Promise<unknown> => {
    files.push(file)
    const following = file.follow(addMatcher(), stage, () => pattern.isAbandoned)
    return following.catch((error: unknown) => omissions.push(messageOf(error)))
  }

  wait.atEnd(stage.end)
  const streams = readers.map((reader) => ({ reader, matcher: addMatcher() }))
  for (const { reader, matcher } of streams)
    if (!stage.isOver) stage.atEnd(reader.tap(matcher.push, fromStart))
  const following = rest.files?.then((all) => Promise.all(all.map(follow)))
  // With nothing left to read, the wait could only run out.
  if (readers.length === 0) void following?.then(stage.end)
  await stage.ended

  // The last bytes may have reached the collectors only.
  for (const { reader, matcher } of streams) if (!match) reader.replay(matcher.push, fromStart)
  const unfinished = [following, ...matchers.map(({ busy }) => busy)].filter(Boolean)
  if (!match && unfinished.length > 0) {
    lastStage = new Wait(Math.min(Math.max(wait.remainingMs, LAST_SEARCH_MS), check.MAX_MS), wait.signal)
    void Promise.all(unfinished).then(lastStage.end)
    await lastStage.ended
  }
  pattern.abandon()

  const missed = sum(matchers.map(({ missedBytes }) => missedBytes))
  const late = sum([
    ...matchers.map(({ waitingBytes }) => waitingBytes),
    ...files.map((file) => file.unreadBytes),
  ])
  if (missed > 0) omissions.push(`${missed} bytes had already left the collectors`)
  if (late > 0) omissions.push(`there was no time for the last ${late} bytes`)
  if (pattern.hasSkippedLines) omissions.push('the pattern was too slow for some lines')
  return { match, omissions }
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0)
}
