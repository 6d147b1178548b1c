// Looks for a pattern in a stream that comes in pieces.

import { StringDecoder } from 'node:string_decoder'
import { plainText } from '../text.ts'

/** How far back, in characters, a match can begin before the piece in which it ends. */
const LOOKBACK = 8192

export class Matcher {
  readonly #test: (text: string) => boolean
  readonly #lookback: number
  #decoder = new StringDecoder()
  #recent = ''
  #next = 0

  constructor(pattern: string | RegExp) {
    // With these flags a regular expression remembers where it was.
    const stateless =
      typeof pattern === 'string' ? pattern : new RegExp(pattern.source, pattern.flags.replace(/[gy]/g, ''))
    this.#test = (text) => (typeof stateless === 'string' ? text.includes(stateless) : stateless.test(text))
    this.#lookback = LOOKBACK + (typeof pattern === 'string' ? pattern.length : 0)
  }

  /** Takes bytes at `offset`, which may repeat earlier ones or follow a gap, and says whether they match. */
  push(bytes: Buffer, offset: number): boolean {
    if (offset > this.#next) [this.#recent, this.#decoder] = ['', new StringDecoder()]
    const fresh = bytes.subarray(Math.max(0, this.#next - offset))
    if (fresh.length === 0) return false
    this.#next = offset + bytes.length
    const text = this.#recent + this.#decoder.write(fresh)
    // From the start of a line where there is one, so that `^` does not match at the cut.
    const cut = text.length - this.#lookback
    const lineStart = text.lastIndexOf('\n', cut)
    this.#recent =
      cut <= 0 ? text : text.slice(lineStart >= 0 && cut - lineStart < LOOKBACK ? lineStart : cut)
    // Servers colour parts of their ready lines.
    return this.#test(text) || (text.includes('\u001B') && this.#test(plainText(text)))
  }
}
