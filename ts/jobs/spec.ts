// Turns a job's spec into the engine's terms.

import type { CollectEntry } from '../native/events.ts'
import * as check from '../spec/check.ts'
import { checkCommand, type CheckedSpec } from '../spec/command.ts'
import { COMMAND_KEYS } from '../spec/options.ts'
import { checkEnding, ENDING_KEYS, spill as checkSpill } from '../spec/stdio.ts'
import { plain as checkPlain } from '../spec/text.ts'
import { onTerminal } from '../terminal/terminal.ts'

const JOB_KEYS = [
  ...COMMAND_KEYS,
  'stdin',
  'terminal',
  'spill',
  'mergeStderr',
  'plain',
  ...ENDING_KEYS,
] as const

/** The tail of each stream that `until` can still find after the fact. */
const SEARCHABLE_BYTES = 512 << 10

/** The head of a poll's output is kept for a `maxBytes` of up to twice this, or `maxPollBytes`. */
const HEAD_BYTES = 32 << 10

export function checkJob(spec: unknown, maxPollBytes: number): CheckedSpec {
  const given = check.fields(spec, 'spec', JOB_KEYS)
  const checked = checkEnding(checkCommand(given), given, 250, 'keep')
  const maxLineChars = check.optional(checkPlain, given.plain, 'plain')
  const keep = {
    headBytes: Math.max(maxPollBytes, HEAD_BYTES),
    maxBytes: Math.max(maxPollBytes, SEARCHABLE_BYTES),
  }
  // A spill file begins at the point at which a poll could have to drop something.
  const afterBytes = Math.min(maxPollBytes >> 1, maxLineChars ?? Infinity)
  const collect: CollectEntry = {
    type: 'collect',
    ...keep,
    spill: checkSpill(given.spill, 'spill', afterBytes),
  }
  const piped = check.optional(check.flag, given.stdin, 'stdin')
  const merged = check.optional(check.flag, given.mergeStderr, 'mergeStderr')
  checked.spec.stdio = [{ type: piped ? 'input' : 'ignore' }, collect, merged ? { type: 'stdout' } : collect]

  const size = check.optional(terminal, given.terminal, 'terminal')
  if (size) onTerminal(checked, collect, size)
  if (maxLineChars !== undefined)
    checked.spec.transcripts = (merged || size ? [1] : [1, 2]).map((fd) => ({ fd, maxLineChars, keep }))
  return checked
}

function terminal(
  value: unknown,
  name: string,
): { rows?: unknown; cols?: unknown; screen: unknown } | undefined {
  if (typeof value === 'boolean') return value ? { screen: true } : undefined
  if (typeof value !== 'object') throw check.wrongType(value, name, 'a boolean or an object')
  const { rows, cols, screen, scrollback } = check.fields(value, name, [
    'rows',
    'cols',
    'screen',
    'scrollback',
  ])
  if (screen !== undefined && scrollback !== undefined)
    throw check.invalid(`${name} takes screen or scrollback, and not both`)
  return { rows, cols, screen: screen ?? { scrollback } }
}
