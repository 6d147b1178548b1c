// A job's place in its output, and the share of it that one poll gets.

import type { JobPoll } from '../../types/jobs.js'
import type { CommandHandle } from '../handle/handle.ts'

const STREAMS = ['stdout', 'stderr'] as const

export type Output = Pick<JobPoll, 'stdout' | 'stderr' | 'truncated'>

export class JobOutput {
  readonly #handle: CommandHandle
  readonly #polled = { stdout: 0, stderr: 0 }
  readonly #omissions = { stdout: 0, stderr: 0 }

  constructor(handle: CommandHandle) {
    this.#handle = handle
  }

  get spillPaths(): JobPoll['spillPaths'] {
    const paths: JobPoll['spillPaths'] = {}
    for (const stream of STREAMS) {
      const path = this.#handle.collected[stream]?.spillPath
      if (path !== undefined) paths[stream] = path
    }
    return paths
  }

  /** What is new. Each stream has half of `maxBytes`, and whatever the other leaves of its own half. */
  take(maxBytes: number): Output {
    const { collected, transcripts } = this.#handle
    const readers = transcripts ?? collected
    const output = { stdout: '', stderr: '', truncated: false }
    let reserved = Math.min((readers.stderr?.totalBytes ?? 0) - this.#polled.stderr, maxBytes >> 1)
    for (const stream of STREAMS) {
      const cut = { bytes: maxBytes - reserved, wholeLines: transcripts !== undefined, consume: true }
      const excerpt = readers[stream]?.native.snapshot(cut)
      if (excerpt === undefined) continue
      reserved = excerpt.end - this.#polled[stream] - excerpt.omittedBytes
      this.#polled[stream] = excerpt.end
      output[stream] = excerpt.text
      output.truncated ||= excerpt.omittedBytes > 0

      const transcript = transcripts?.[stream]
      if (transcript === undefined) continue
      // `until` searches the raw bytes, which have a mark of their own.
      collected[stream]?.native.moveMark(transcript.progress.sourceBytes)
      output.truncated ||= transcript.omissions > this.#omissions[stream]
      this.#omissions[stream] = transcript.omissions
    }
    return output
  }
}
