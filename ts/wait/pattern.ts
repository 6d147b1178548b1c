// Runs a caller's pattern without letting it freeze the host.
//
// A regular expression as innocent as /.*ready/ takes quadratic time on a long line. So each attempt
// has a time limit. A text on which it runs out is searched again in overlapping parts, and the event
// loop gets its turns between them.

import { performance } from 'node:perf_hooks'
import { createContext, Script, type Context } from 'node:vm'
import { turnToSearch } from './turns.ts'
import type { Wait } from './wait.ts'

const ATTEMPT_MS = 20
/** How long a regular expression may still work on the text that is already there, once the time is up. */
const OVERTIME_MS = 100
const PARTS = 8
/** A longer match can be missed if it crosses the border between two parts. */
const OVERLAP_CHARS = 512
/** A part this short is not divided. It gets a few attempts, as a busy machine can make any of them late. */
const SHORTEST_PART_CHARS = 256
const LAST_ATTEMPTS = 3

/** Bun cannot interrupt a regular expression, so there a line longer than this is never tried whole. */
const LONGEST_LINE_CHARS = process.versions.bun === undefined ? Infinity : 2048
/** Bun gives up on an exponential search by itself, after more than this, and reports no match. */
const HOPELESS_MS = process.versions.bun === undefined ? Infinity : 500

/** The matched text and its groups. */
export type Match = string[]

/** The caller's expression, once to search from an index and once to match at it. */
interface Expressions {
  anywhere: RegExp
  inPlace: RegExp
}

interface SlowSearch extends Expressions {
  text: string
  /** The text before this index has been given up on. */
  skipTo: number
}

export class Pattern {
  /** Set once an attempt has run out of time. */
  isSlow = false
  hasSkippedLines = false
  isAbandoned = false
  readonly #source: string | Expressions
  readonly #wait: Wait
  #overtimeMs = 0

  constructor(pattern: string | RegExp, wait: Wait) {
    this.#wait = wait
    const withFlag = ({ source, flags }: RegExp, flag: string): RegExp =>
      new RegExp(source, flags.replace(/[gy]/g, '') + flag)
    this.#source =
      typeof pattern === 'string'
        ? pattern
        : { anywhere: withFlag(pattern, 'g'), inPlace: withFlag(pattern, 'y') }
  }

  /** The shortest text that could match, if that is known. */
  get length(): number {
    return typeof this.#source === 'string' ? this.#source.length : 0
  }

  /** The result is a promise only if the search is slow. */
  find(text: string): Match | undefined | Promise<Match | undefined> {
    const source = this.#source
    if (typeof source === 'string') return text.includes(source) ? [source] : undefined
    const began = performance.now()
    const found = hasLongLine(text) ? 'late' : attempt(source.anywhere, text, 0)
    this.#noteWork(began)
    this.isSlow ||= found === 'late'
    return found === 'late'
      ? this.#findInParts({ ...source, text, skipTo: 0 }, 0, text.length)
      : toMatch(found)
  }

  /** Makes every search give up. */
  abandon(): void {
    this.isAbandoned = true
  }

  #noteWork(began: number): void {
    this.#overtimeMs += Math.min(performance.now() - began, this.#wait.overdueMs)
    if (this.#overtimeMs > OVERTIME_MS) this.abandon()
  }

  async #findInParts(search: SlowSearch, from: number, to: number): Promise<Match | undefined> {
    const isShortest = to - from <= SHORTEST_PART_CHARS
    for (const [first, end] of isShortest ? repeat(from, to) : divide(from, to)) {
      const start = Math.max(first, search.skipTo)
      if (start >= end) continue
      await turnToSearch()
      if (this.isAbandoned) return undefined
      const began = performance.now()
      let match = tryPart(search, start, end)
      this.#noteWork(began)
      if (match === undefined && performance.now() - began > HOPELESS_MS)
        match = await this.#skipLine(search, start, end)
      if (match === 'late' && isShortest) continue
      if (match === 'late') match = await this.#findInParts(search, start, end)
      if (match || isShortest) return match
    }
    return isShortest ? this.#skipLine(search, from, to) : undefined
  }

  /** The pattern takes exponential time on the line at `from`. It still gets its chance on the later ones. */
  async #skipLine(search: SlowSearch, from: number, to: number): Promise<Match | undefined> {
    this.hasSkippedLines = true
    search.skipTo = search.text.indexOf('\n', from) + 1 || search.text.length
    return search.skipTo < to ? this.#findInParts(search, search.skipTo, to) : undefined
  }
}

function tryPart(
  { anywhere, inPlace, text }: SlowSearch,
  start: number,
  end: number,
): Match | undefined | 'late' {
  // The part begins one character early, so that `^` and `\b` are not fooled by the cut.
  const offset = Math.max(0, start - 1)
  const part = text.slice(offset, end)
  const found = hasLongLine(part) ? 'late' : attempt(anywhere, part, start - offset)
  if (found === 'late' || found === null) return found ?? undefined
  // The match may go on past the part's end, or may only have held because of that end.
  const whole = attempt(inPlace, text, offset + found.index)
  return toMatch(whole === 'late' ? found : whole)
}

function hasLongLine(text: string): boolean {
  for (let start = 0; text.length - start > LONGEST_LINE_CHARS;) {
    const lineEnd = text.lastIndexOf('\n', start + LONGEST_LINE_CHARS)
    if (lineEnd < start) return true
    start = lineEnd + 1
  }
  return false
}

function repeat(from: number, to: number): [number, number][] {
  return Array.from({ length: LAST_ATTEMPTS }, () => [from, to])
}

function divide(from: number, to: number): [number, number][] {
  const step = Math.ceil((to - from) / PARTS)
  const size = step + Math.min(step, OVERLAP_CHARS)
  return Array.from({ length: PARTS }, (_, index) => {
    const start = from + index * step
    return [start, Math.min(start + size, to)]
  })
}

function toMatch(found: RegExpExecArray | null): Match | undefined {
  return found ? Array.from(found, (group) => group ?? '') : undefined
}

let timed: { script: Script; context: Context } | undefined

/** A script's timeout is the only thing that can interrupt a regular expression. */
function attempt(pattern: RegExp, text: string, index: number): RegExpExecArray | null | 'late' {
  timed ??= { script: new Script('work()'), context: createContext({}) }
  let found: RegExpExecArray | null | 'late' = 'late'
  pattern.lastIndex = index
  timed.context.work = (): void => void (found = pattern.exec(text))
  try {
    timed.script.runInContext(timed.context, { timeout: ATTEMPT_MS })
  } catch {
    // It ran out of time or of stack, unless it has just finished.
  }
  timed.context.work = undefined
  return found
}
