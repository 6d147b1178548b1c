// The options that turn output into text.

import { inspect } from 'node:util'
import { addon } from '../native/load.ts'
import * as check from './check.ts'

const DEFAULT_LINE_CHARS = 2000
const lineChars = check.integer(1, 1 << 20)

/** The length at which lines are clipped, or nothing if plain text is not wanted. */
export function plain(value: unknown, name: string): number | undefined {
  if (typeof value === 'boolean') return value ? DEFAULT_LINE_CHARS : undefined
  if (typeof value !== 'object') throw check.wrongType(value, name, 'a boolean or an object')
  const { maxLineChars } = check.fields(value, name, ['maxLineChars'])
  return check.optional(lineChars, maxLineChars, `${name}.maxLineChars`) ?? DEFAULT_LINE_CHARS
}

/** `'buffer'`, an encoding's label, or nothing for UTF-8. */
export function encoding(value: unknown, name: string): string | undefined {
  const label = check.text(value, name)
  if (label === 'buffer') return label
  const { Decoder } = addon()
  try {
    return new Decoder(label).name === 'UTF-8' ? undefined : label
  } catch {
    const actual = inspect(label, { maxStringLength: 40 })
    throw check.invalid(`${name} must be 'buffer' or a WHATWG label such as 'utf-16le', not ${actual}`)
  }
}
