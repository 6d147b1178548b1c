// Checks what a session's calls are given.

import type { ShellCallOptions } from '../../../index.js'
import { codedError } from '../../protocol/errors.ts'
import * as check from '../../spec/check.ts'
import { COMMAND_KEYS } from '../../spec/options.ts'
import { ENDING_KEYS } from '../../spec/stdio.ts'

const MAX_SCRIPT_BYTES = 8 << 20

const SESSION_KEYS: readonly string[] = ['argv', 'cwd', 'user', 'confine']

/** The options that only `run` has. A new one does not compile until it is here. */
const RUN_ONLY: Record<
  Exclude<keyof ShellCallOptions, (typeof COMMAND_KEYS | typeof ENDING_KEYS)[number]>,
  true
> = {
  input: true,
  maxBytes: true,
  headBytes: true,
  maxLines: true,
  spill: true,
  mergeStderr: true,
  onOutput: true,
  check: true,
  overflow: true,
  encoding: true,
  plain: true,
}

const CALL_KEYS = [...COMMAND_KEYS, ...ENDING_KEYS, ...Object.keys(RUN_ONLY)].filter(
  (key) => !SESSION_KEYS.includes(key),
)

export function checkScript(script: unknown): void {
  const bytes = Buffer.byteLength(check.text(script, 'script'))
  if (bytes > MAX_SCRIPT_BYTES)
    throw codedError('E2BIG', `script takes ${bytes} bytes, over the limit of ${MAX_SCRIPT_BYTES}`)
}

/** Returns a copy. `run` checks the values when the call has its turn. */
export function checkCallOptions(given: unknown): ShellCallOptions {
  const options = { ...check.record(given, 'options') }
  for (const key of SESSION_KEYS) {
    if (options[key] !== undefined)
      throw check.invalid(`options.${key} belongs to the session, and a call cannot change it`)
    delete options[key]
  }
  check.optional(check.abortSignal, options.signal, 'signal')
  return check.fields(options, 'options', CALL_KEYS) as ShellCallOptions
}
