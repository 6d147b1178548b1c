import { addon } from '../native/load.ts'
import type { NativeFrames } from '../native/types.ts'
import { codedError, messageOf } from '../protocol/errors.ts'
import * as check from '../spec/check.ts'

export class FrameDecoder {
  readonly #native: NativeFrames

  constructor(options: { completion?: string | undefined; maxFrameBytes?: number | undefined } = {}) {
    const given = check.fields(options, 'options', ['completion', 'maxFrameBytes'])
    const completion = check.optional(check.word, given.completion, 'completion') ?? '!spawnkeep-complete!'
    if (/[\r\n]/.test(completion)) throw check.invalid('completion must be a single line')
    const maxFrameBytes =
      check.optional(check.integer(1, 2 ** 30), given.maxFrameBytes, 'maxFrameBytes') ?? 16 << 20
    this.#native = new (addon().Frames)(completion, maxFrameBytes)
  }

  push(chunk: string | Uint8Array): Buffer {
    const bytes = check.bytes(chunk, 'chunk')
    return decoding(() => this.#native.push(bytes))
  }

  finish(options: { requireComplete?: boolean | undefined } = {}): void {
    const { requireComplete } = check.fields(options, 'options', ['requireComplete'])
    const required = check.optional(check.flag, requireComplete, 'requireComplete') ?? true
    decoding(() => this.#native.finish(required))
  }
}

/** The addon throws plain errors. */
function decoding<T>(work: () => T): T {
  try {
    return work()
  } catch (error) {
    throw codedError('BAD_FRAME', messageOf(error))
  }
}
