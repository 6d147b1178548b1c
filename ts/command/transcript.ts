// An output's text, which the engine decodes and renders into a collector of its own.

import type { Transcribed } from '../protocol/wire.ts'
import { Reader } from './reader.ts'

export class Transcript extends Reader {
  /** As of the last flush, or the end of the output. */
  progress: Transcribed = { sourceBytes: 0, lines: 0, leftOut: 0, binaryBytes: 0, skippedBytes: 0 }

  /** A count that goes up whenever something is left out of the text, before any cap. */
  get omissions(): number {
    const { leftOut, binaryBytes, skippedBytes } = this.progress
    return leftOut + binaryBytes + skippedBytes
  }
}
