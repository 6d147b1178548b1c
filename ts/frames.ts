import { addon } from './native/load.ts'
import type { NativeFrames } from './native/types.ts'
import * as check from './spec/check.ts'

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
    return this.#native.push(check.bytes(chunk, 'chunk'))
  }

  finish(options: { requireComplete?: boolean | undefined } = {}): void {
    const { requireComplete } = check.fields(options, 'options', ['requireComplete'])
    this.#native.finish(check.optional(check.flag, requireComplete, 'requireComplete') ?? true)
  }
}
