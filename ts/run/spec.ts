// Turns `run`'s spec into the engine's terms.

import type { RunSpec } from '../../index.js'
import type { CollectEntry } from '../native/events.ts'
import * as check from '../spec/check.ts'
import { checkCommand, type CheckedSpec } from '../spec/command.ts'
import { COMMAND_KEYS } from '../spec/options.ts'
import { checkEnding, ENDING_KEYS, input, keptBytes, spill } from '../spec/stdio.ts'
import { encoding, plain } from '../spec/text.ts'

const RUN_KEYS = [
  ...COMMAND_KEYS,
  'input',
  'maxBytes',
  'headBytes',
  'maxLines',
  'spill',
  'mergeStderr',
  ...ENDING_KEYS,
  'onOutput',
  'check',
  'overflow',
  'encoding',
  'plain',
] as const

const overflow = check.oneOf('omit', 'fail')

/** What `run` itself acts on. */
export interface RunOptions {
  source: AsyncIterable<unknown> | undefined
  onOutput: RunSpec['onOutput']
  maxBytes: number
  maxLines: number | undefined
  /** The label of the output's encoding, unless that is UTF-8. */
  label: string | undefined
  form: 'text' | 'plain' | 'buffer'
  check: boolean
  failsOnOverflow: boolean
}

export function checkRun(spec: unknown): [CheckedSpec, RunOptions] {
  const given = check.fields(spec, 'spec', RUN_KEYS)
  const checked = checkEnding(checkCommand(given), given, 250, 'terminate')
  const maxBytes = check.optional(keptBytes, given.maxBytes, 'maxBytes') ?? 256 << 10
  const headBytes = check.optional(check.integer(0, maxBytes), given.headBytes, 'headBytes') ?? maxBytes >> 1
  const maxLines = check.optional(check.integer(1, 2 ** 32 - 1), given.maxLines, 'maxLines')
  const maxLineChars = check.optional(plain, given.plain, 'plain')
  const wanted = check.optional(encoding, given.encoding, 'encoding')
  const isBuffer = wanted === 'buffer'
  if (isBuffer && (maxLineChars ?? maxLines) !== undefined)
    throw check.invalid("plain and maxLines are for text, and cannot be used with encoding: 'buffer'")
  if (given.onOutput !== undefined && typeof given.onOutput !== 'function')
    throw check.wrongType(given.onOutput, 'onOutput', 'a function')
  const options: RunOptions = {
    source: isAsyncIterable(given.input) ? given.input : undefined,
    onOutput: given.onOutput as RunSpec['onOutput'],
    maxBytes,
    maxLines,
    label: isBuffer ? undefined : wanted,
    form: isBuffer ? 'buffer' : maxLineChars === undefined ? 'text' : 'plain',
    check: check.optional(check.flag, given.check, 'check') ?? false,
    failsOnOverflow:
      (check.optional(overflow, given.overflow, 'overflow') ?? (isBuffer ? 'fail' : 'omit')) === 'fail',
  }

  const merged = check.optional(check.flag, given.mergeStderr, 'mergeStderr')
  const keep = { maxBytes: maxBytes - headBytes, headBytes }
  const collect: CollectEntry = { type: 'collect', ...keep, tee: options.onOutput !== undefined }
  if (options.label === undefined && maxLineChars === undefined) {
    collect.spill = spill(given.spill, 'spill', maxBytes, maxLines)
  } else {
    checked.spec.transcripts = (merged ? [1] : [1, 2]).map((fd) => ({
      fd,
      encoding: options.label,
      maxLineChars,
      keep,
    }))
    // The raw bytes are only kept to begin a spill file, which is due as soon as the text could lack
    // something. Decoding can make three bytes out of one.
    const afterBytes = Math.min(Math.floor(maxBytes / (options.label ? 3 : 1)), maxLineChars ?? Infinity)
    collect.spill = spill(given.spill, 'spill', afterBytes, maxLines)
    Object.assign(collect, { headBytes: 0, maxBytes: collect.spill ? afterBytes : 0 })
  }

  if (options.source === undefined) checked.input = check.optional(input, given.input, 'input')
  checked.spec.stdio = [
    { type: given.input === undefined ? 'ignore' : 'input' },
    collect,
    merged ? { type: 'stdout' } : collect,
  ]
  checked.spec.listLeftovers = true
  return [checked, options]
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value
}
