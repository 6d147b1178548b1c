// Streams `run`'s input into the command.

import { Readable } from 'node:stream'
import type { Input } from '../command/input.ts'
import { input as copyOf } from '../spec/stdio.ts'
import { noop } from '../support/async.ts'

/** How far the source may get ahead of the command. */
const BATCH_BYTES = 256 << 10
/** What a chunk counts for at least, so that a flood of tiny ones also lets the event loop turn. */
const CHUNK_COST = 256

/**
 * Returns the way to stop, for when the command has ended first. If the source fails, stdin stays
 * open, so that the command does not take a part of its input for the whole.
 */
export function feed(
  input: Input,
  source: AsyncIterable<unknown>,
  fail: (error: unknown) => void,
): () => void {
  let isWanted = true
  let iterator: AsyncIterator<unknown> | undefined
  const stop = (): void => {
    if (!isWanted) return
    isWanted = false
    // A stream's iterator would only return after its next chunk, which may never come.
    if (source instanceof Readable) source.destroy()
    void (async () => iterator?.return?.())().catch(noop)
  }
  const pump = async (): Promise<void> => {
    iterator = source[Symbol.asyncIterator]()
    for (let ahead = 0; ;) {
      const { done, value } = await iterator.next()
      if (!isWanted) return
      if (done) break
      const bytes = copyOf(value, 'a chunk of input')
      // A command need not read all of its input.
      const written = new Promise<void>((resolve) => input.write(bytes, (error) => resolve(error && stop())))
      ahead += Math.max(bytes.length, CHUNK_COST)
      if (ahead < BATCH_BYTES) continue
      ahead = 0
      await written
    }
    isWanted = false
    input.end()
  }
  pump().catch((error: unknown) => isWanted && fail(error))
  return stop
}
