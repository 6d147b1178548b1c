// The bytes that an xterm sends for a key.

import { inspect } from 'node:util'
import * as check from '../spec/check.ts'

const ESC = '\u001B'

/** A key's bytes in each of the two modes that a program can choose for the cursor keys. */
export interface Key {
  normal: string
  application: string
}

const CHARACTERS = table({ enter: '\r', tab: '\t', escape: ESC, backspace: '\u007F', space: ' ' })
/** The last letter of each sequence. */
const CURSOR_KEYS = table({ up: 'A', down: 'B', right: 'C', left: 'D', home: 'H', end: 'F' })
const FIRST_FUNCTION_KEYS = table({ f1: 'P', f2: 'Q', f3: 'R', f4: 'S' })
/** The number in each sequence that ends with `~`. */
const NUMBERED_KEYS = table({
  insert: 2,
  delete: 3,
  pageup: 5,
  pagedown: 6,
  f5: 15,
  f6: 17,
  f7: 18,
  f8: 19,
  f9: 20,
  f10: 21,
  f11: 23,
  f12: 24,
})
/** The names that browsers and other libraries use. */
const ALIASES = table({
  return: 'enter',
  esc: 'escape',
  arrowup: 'up',
  arrowdown: 'down',
  arrowright: 'right',
  arrowleft: 'left',
})

function table<T>(entries: Record<string, T>): Map<string, T> {
  return new Map(Object.entries(entries))
}

/** Takes one character or a key's name, after any of `Ctrl+`, `Alt+` and `Shift+`. */
export function checkKey(value: unknown, name: string): Key {
  const [, prefix = '', base = ''] =
    /^((?:(?:ctrl|alt|shift)\+)*)(.+)$/isu.exec(check.text(value, name)) ?? []
  const has = (modifier: string): boolean => prefix.toLowerCase().includes(modifier)
  const key = encode(base, { ctrl: has('ctrl'), alt: has('alt'), shift: has('shift') })
  if (key !== undefined) return typeof key === 'string' ? { normal: key, application: key } : key
  const actual = inspect(value, { maxStringLength: 40 })
  throw check.invalid(
    `${name} must be a key such as 'Enter', 'Up', 'Ctrl+C' or 'q', not ${actual}; write() types text`,
  )
}

function encode(
  base: string,
  { ctrl, alt, shift }: Record<'ctrl' | 'alt' | 'shift', boolean>,
): Key | string | undefined {
  const name = ALIASES.get(base.toLowerCase()) ?? base.toLowerCase()
  const modifiers = 1 + Number(shift) + 2 * Number(alt) + 4 * Number(ctrl)
  const letter = CURSOR_KEYS.get(name) ?? FIRST_FUNCTION_KEYS.get(name)
  if (letter !== undefined) {
    if (modifiers > 1) return `${ESC}[1;${modifiers}${letter}`
    const application = `${ESC}O${letter}`
    return CURSOR_KEYS.has(name) ? { normal: `${ESC}[${letter}`, application } : application
  }
  const number = NUMBERED_KEYS.get(name)
  if (number !== undefined) return `${ESC}[${number}${modifiers > 1 ? `;${modifiers}` : ''}~`

  let text = CHARACTERS.get(name) ?? (/^.$/su.test(base) ? base : undefined)
  if (text !== undefined && shift) text = text === '\t' ? `${ESC}[Z` : text.toUpperCase()
  if (text !== undefined && ctrl) text = withControl(text)
  return text !== undefined && alt ? ESC + text : text
}

function withControl(text: string): string | undefined {
  if (/^[ @-_a-z]$/.test(text)) return String.fromCharCode(text.charCodeAt(0) & 0x1f)
  return text === '\u007F' ? '\b' : undefined
}

/** Whether a program could take this key and the next one for a single sequence. */
export function beginsSequence(key: Key): boolean {
  return key.normal === ESC
}

/**
 * What a terminal sends for pasted text. Between brackets, whatever would end the paste early is made visible: the
 * closing sequence, and the keys that raise a signal, at which the kernel drops the input before them.
 */
export function pasted(text: string, isBracketed: boolean): string {
  const typed = text.replace(/\r?\n/g, '\r')
  if (!isBracketed) return typed
  // oxlint-disable-next-line no-control-regex -- These are the control characters in question.
  const harmless = typed.replace(/\u001B(?=\[201~)|[\u0003\u001A\u001C]/g, (control) =>
    String.fromCharCode('␀'.charCodeAt(0) + control.charCodeAt(0)),
  )
  return `\u001B[200~${harmless.replaceAll('\u009B201~', '␛[201~')}\u001B[201~`
}
