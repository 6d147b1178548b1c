// Reads a file that one of a command's outputs goes to, on the runtime's machine.

import type { EngineClient } from '../engine/client.ts'
import { codedError } from '../protocol/errors.ts'
import type { OutputFile } from '../protocol/wire.ts'
import type { Matcher } from './matcher.ts'
import type { Wait } from './wait.ts'

export class FileReader {
  readonly #client: EngineClient
  readonly #file: OutputFile
  #offset: number
  /** How many bytes have been read in all. It differs from the offset once the file has been truncated. */
  #total = 0
  /** The file's size at the last read. */
  #size = 0

  constructor(client: EngineClient, file: OutputFile) {
    this.#client = client
    this.#file = file
    this.#offset = file.start
  }

  get unreadBytes(): number {
    return Math.max(0, this.#size - this.#offset)
  }

  /** Feeds `matcher` for as long as `wait` lasts, and then with what the file holds, unless `isCalledOff`. */
  async follow(matcher: Matcher, wait: Wait, isCalledOff: () => boolean): Promise<void> {
    const readToEnd = async (): Promise<undefined> => {
      await this.#feed(matcher)
      const end = this.#size
      while (this.#offset < Math.min(end, this.#size) && !isCalledOff()) await this.#feed(matcher)
    }
    let reading: Promise<undefined> | undefined
    await wait.lookFor(() => (reading = readToEnd()))
    await reading
    if (!isCalledOff()) await readToEnd()
  }

  /** The last bytes that the command has written. */
  async tail(length: number): Promise<Buffer> {
    const { start } = this.#file
    const { size } = await this.#read(start)
    return (await this.#read(Math.max(size < start ? 0 : start, size - length))).bytes
  }

  async #feed(matcher: Matcher): Promise<void> {
    const { bytes, size } = await this.#read(this.#offset)
    const total = this.#total
    this.#size = size
    this.#total += bytes.length
    // A log that is rotated by truncation begins again.
    this.#offset = size < this.#offset ? 0 : this.#offset + bytes.length
    await matcher.push(bytes, total)
  }

  async #read(offset: number): Promise<{ bytes: Buffer; size: number }> {
    if (!this.#client.usable)
      throw codedError('DISPOSED', `cannot read '${this.#file.path}': its runtime has closed`)
    const answer = await this.#client.query({ type: 'readFile', file: this.#file, offset }, 'fileBytes')
    return { bytes: Buffer.from(answer.bytes, 'base64'), size: answer.size }
  }
}
