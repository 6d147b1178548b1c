// Looks for a pattern in a stream that comes in pieces.

import { StringDecoder } from 'node:string_decoder'
import { Queue } from '../support/queue.ts'
import { plainText } from '../text/plain.ts'
import type { Match, Pattern } from './pattern.ts'
import { turnToSearch } from './turns.ts'

/** How far back, in characters, a match can begin before the piece in which it ends. */
const LOOKBACK = 8192

/** The most that is searched in one step. */
const STEP_BYTES = 1 << 20
const SLOW_PATTERN_STEP_BYTES = 128 << 10
/** Each byte of output that moves the cursor can make many of text. */
const CURSOR_STEP_BYTES = 8 << 10

// oxlint-disable no-control-regex -- Escape sequences begin with ESC.
const COLOURS = /\u001B\[[\d;:]*m/g
const MORE_THAN_COLOURS = /\u001B(?!\[[\d;:]*m|\[[0-2]?K)/
// oxlint-enable no-control-regex

/** Some bytes of the stream, or a place at which some are missing. */
type Piece = Buffer | 'gap'

export class Matcher {
  /** Set while some bytes wait to be searched. */
  busy: Promise<void> | undefined
  /** How many bytes had gone before they could be searched. */
  missedBytes = 0
  readonly #pattern: Pattern
  readonly #searchesRaw: boolean
  readonly #onMatch: (match: Match) => void
  readonly #pieces = new Queue<Piece>()
  /** What the last step has left of its piece. */
  #rest: Buffer | undefined
  #decoder = new StringDecoder()
  #next = 0
  #searchedBytes = 0
  #takenBytes = 0
  /** The end of the text that has been searched. */
  #recent = ''

  /** With `searchesRaw`, a pattern can also match the escape sequences themselves. */
  constructor(pattern: Pattern, searchesRaw: boolean, onMatch: (match: Match) => void) {
    this.#pattern = pattern
    this.#searchesRaw = searchesRaw
    this.#onMatch = onMatch
  }

  /** How many bytes it has taken and not searched. */
  get waitingBytes(): number {
    return this.#takenBytes - this.#searchedBytes
  }

  /**
   * Takes bytes at `offset`, which may repeat earlier ones or follow a gap. If they cannot be searched at once, it
   * returns a promise, and the caller should hold the stream back until then.
   */
  readonly push = (bytes: Buffer, offset: number): Promise<void> | undefined => {
    if (offset > this.#next) {
      this.missedBytes += offset - this.#next
      this.#next = offset
      this.#pieces.push('gap')
    }
    const fresh = bytes.subarray(this.#next - offset)
    if (fresh.length === 0) return undefined
    this.#next += fresh.length
    this.#takenBytes += fresh.length
    this.#pieces.push(fresh)
    if (this.busy === undefined) void this.#search()
    return this.busy
  }

  /** This runs to its end at once, unless there is much to do. */
  async #search(): Promise<void> {
    let finish: (() => void) | undefined
    const later = <T>(promise: Promise<T>): Promise<T> => {
      this.busy ??= new Promise((resolve) => (finish = resolve))
      return promise
    }
    while (this.waitingBytes > 0 && !this.#pattern.isAbandoned) {
      let turn = turnToSearch()
      if (turn) await later(turn)
      const { text, length } = this.#takeStep()
      for (const reading of this.#readings(text)) {
        if ((turn = turnToSearch())) await later(turn)
        const found = this.#pattern.find(reading)
        const match = found instanceof Promise ? await later(found) : found
        if (match) this.#onMatch(match)
        if (this.#pattern.isAbandoned) break
      }
      if (!this.#pattern.isAbandoned) this.#searchedBytes += length
    }
    this.busy = undefined
    finish?.()
  }

  /** The next text to search, which begins with the end of the last, and the number of new bytes in it. */
  #takeStep(): { text: string; length: number } {
    let piece = this.#rest ?? this.#pieces.shift()
    for (; piece === 'gap'; piece = this.#pieces.shift())
      [this.#decoder, this.#recent] = [new StringDecoder(), '']
    let bytes = firstLines(
      piece ?? Buffer.alloc(0),
      this.#pattern.isSlow ? SLOW_PATTERN_STEP_BYTES : STEP_BYTES,
    )
    if (bytes.length > CURSOR_STEP_BYTES && movesCursor(bytes)) bytes = firstLines(bytes, CURSOR_STEP_BYTES)
    this.#rest = piece && bytes.length < piece.length ? piece.subarray(bytes.length) : undefined

    const text = this.#recent + this.#decoder.write(bytes)
    // From the start of a line where there is one, so that `^` does not match at the cut.
    const cut = text.length - LOOKBACK - this.#pattern.length
    const lineStart = text.lastIndexOf('\n', cut)
    this.#recent =
      cut <= 0 ? text : text.slice(lineStart >= 0 && cut - lineStart < LOOKBACK ? lineStart : cut)
    return { text, length: bytes.length }
  }

  /** The forms in which the text is searched. The cleanest comes first, since it gives the best groups. */
  *#readings(text: string): Generator<string> {
    if (!text.includes('\u001B')) return yield text
    const plain = plainText(text)
    yield plain
    // This still has the lines that a redraw has erased.
    const colourless = text.replace(COLOURS, '')
    if (colourless !== plain) yield colourless
    if (this.#searchesRaw && colourless !== text) yield text
  }
}

/** At most `length` bytes, cut after a line if that loses less than half of them. */
function firstLines(bytes: Buffer, length: number): Buffer {
  if (bytes.length <= length) return bytes
  const end = bytes.lastIndexOf('\n', length - 1) + 1
  return bytes.subarray(0, end > length / 2 ? end : length)
}

function movesCursor(bytes: Buffer): boolean {
  const first = bytes.indexOf(0x1b)
  return first >= 0 && MORE_THAN_COLOURS.test(bytes.toString('latin1', first))
}
