// What bash, zsh and sh have in common.

import { CODE_FD, REPORT_FD } from '../../../handle/side-pipes.ts'
import type { Bytes, State } from '../state.ts'
import { CANNOT_ENTER, CODE_VARIABLE } from './dialect.ts'

export const quote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`

/** Loads the code from its pipe. bash 3, which is also a Mac's sh, takes a pipe for an empty file. */
export const LOAD = `case \${BASH_VERSION-} in 3*) eval "$(</dev/fd/${CODE_FD})" ;; *) . /dev/fd/${CODE_FD} ;; esac`

/**
 * A test that the report's descriptor is still a pipe, since the script may have put a file of its own there.
 * On macOS one test can fail because another process looks up the same name in `/dev/fd` at that moment.
 */
export const REPORT_IS_OPEN = Array.from({ length: 4 }, () => `-p /dev/fd/${REPORT_FD}`)

/** Enters the first of the directories that it can, or else ends the shell. */
export function enter(directories: readonly Bytes[], prefix: string): Bytes {
  if (directories.length === 0) return ''
  const attempts = directories.map((directory) => `${prefix}cd -- ${quote(directory)}`).join(' || ')
  return `{ ${attempts}; } 2>/dev/null || { ${prefix}echo ${quote(CANNOT_ENTER)} >&2; ${prefix}exit 126; }`
}

export function restore(variables: State['variables'], prefix: string): Bytes {
  // Without this, a variable would keep the attributes that it was inherited with.
  const unset = `${prefix}unset -v ${['OLDPWD', CODE_VARIABLE, ...variables.keys()].join(' ')}`
  return `{\n${[unset, ...variables.values()].filter(Boolean).join('\n')}\n} 2>/dev/null`
}

export function assign(name: string, value: string, atFront: boolean): string {
  return `export ${name}=${quote(value)}${atFront ? `"\${${name}:+:$${name}}"` : ''}`
}

/** What follows a declaration's `=`, with no quotes or backslashes. That is enough for the scrub to judge it. */
export function valueIn(declaration: Bytes): Bytes {
  const word = declaration
    .slice(declaration.indexOf('=') + 1 || declaration.length)
    .replace(/; export \w+$/, '')
  return word.replace(/\\([^])|\$?'|"/g, '$1')
}

/** The line that `pwd` or `umask` has printed. */
export const line = (field: Bytes = ''): Bytes => field.slice(0, -1)

/** Splits what a shell has printed for its own use at each newline that is not in quotes. */
export function statements(code: Bytes = ''): Bytes[] {
  const found: Bytes[] = []
  const special = /[\n\\"']/g
  let start = 0
  for (let match; (match = special.exec(code));) {
    const at = match.index
    if (match[0] === '\n') {
      found.push(code.slice(start, at))
      start = at + 1
    } else if (match[0] === '\\') {
      special.lastIndex++
    } else {
      const takesEscapes = match[0] === '"' || (code[at - 1] === '$' && !isEscaped(code, at - 1))
      let end = code.indexOf(match[0], at + 1)
      if (takesEscapes) while (end !== -1 && isEscaped(code, end)) end = code.indexOf(match[0], end + 1)
      if (end === -1) break
      special.lastIndex = end + 1
    }
  }
  return found
}

function isEscaped(code: Bytes, at: number): boolean {
  let start = at
  while (code[start - 1] === '\\') start--
  return (at - start) % 2 === 1
}
