// Looks for a pattern in a stream that comes in pieces.

import { StringDecoder } from 'node:string_decoder'
import { plainText } from '../text.ts'
import type { Match, Pattern } from './pattern.ts'

/** How far back, in characters, a match can begin before the piece in which it ends. */
const LOOKBACK = 8192

/** The most text that waits while a slow pattern is at work. Older text is not searched. */
const MAX_WAITING_CHARS = 4 << 20

// oxlint-disable-next-line no-control-regex -- A colour begins with ESC.
const COLOURS = /\u001B\[[\d;:]*m/g

export class Matcher {
  /** Set while a slow search is under way. */
  busy: Promise<void> | undefined
  readonly #pattern: Pattern
  readonly #searchesRaw: boolean
  readonly #onMatch: (match: Match) => void
  #decoder = new StringDecoder()
  #next = 0
  /** The end of the text that has been searched. */
  #recent = ''
  /** The text that has not. */
  #waiting = ''

  /** With `searchesRaw`, a pattern can also match the escape sequences themselves. */
  constructor(pattern: Pattern, searchesRaw: boolean, onMatch: (match: Match) => void) {
    this.#pattern = pattern
    this.#searchesRaw = searchesRaw
    this.#onMatch = onMatch
  }

  /** Takes bytes at `offset`, which may repeat earlier ones or follow a gap. */
  readonly push = (bytes: Buffer, offset: number): void => {
    if (offset > this.#next) {
      this.#decoder = new StringDecoder()
      if (this.#waiting === '') this.#recent = ''
      else this.#waiting += '\n'
    }
    const fresh = bytes.subarray(Math.max(0, this.#next - offset))
    if (fresh.length === 0) return
    this.#next = offset + bytes.length
    this.#waiting += this.#decoder.write(fresh)
    if (this.busy === undefined) void this.#search()
    else if (this.#waiting.length > 2 * MAX_WAITING_CHARS)
      [this.#recent, this.#waiting] = ['', this.#waiting.slice(-MAX_WAITING_CHARS)]
  }

  /** This runs to its end at once, unless the pattern is slow. */
  async #search(): Promise<void> {
    let finish: (() => void) | undefined
    while (this.#waiting !== '') {
      for (const text of this.#readings(this.#takeText())) {
        let match = this.#pattern.find(text)
        if (match instanceof Promise) {
          this.busy ??= new Promise((resolve) => (finish = resolve))
          match = await match
        }
        if (match === undefined) continue
        this.#onMatch(match)
        break
      }
    }
    this.busy = undefined
    finish?.()
  }

  #takeText(): string {
    const text = this.#recent + this.#waiting
    // From the start of a line where there is one, so that `^` does not match at the cut.
    const cut = text.length - LOOKBACK - this.#pattern.length
    const lineStart = text.lastIndexOf('\n', cut)
    this.#recent =
      cut <= 0 ? text : text.slice(lineStart >= 0 && cut - lineStart < LOOKBACK ? lineStart : cut)
    this.#waiting = ''
    return text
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
