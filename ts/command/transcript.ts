// An output's text, which the engine decodes and renders into a collector of its own.

import type { Transcribed } from '../native/types.ts'
import { Reader } from './reader.ts'

export class Transcript extends Reader {
  /** As of the last flush, or the end of the output. */
  progress: Transcribed = { sourceBytes: 0, lines: 0, clippedChars: 0 }
}
