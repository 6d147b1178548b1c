// What bash, zsh and sh have in common.

import { CODE_FD } from '../../../handle/side-pipes.ts'
import { withAncestors, type Bytes, type State } from '../state.ts'
import { CODE_VARIABLE } from './dialect.ts'

export const quote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`

const isIdentifier = (name: string): boolean => /^[A-Za-z_]\w*$/.test(name)

/** Loads the code from its pipe. bash 3, which is also a Mac's sh, takes a pipe for an empty file. */
export const LOAD = `case \${BASH_VERSION-} in 3*) eval "$(</dev/fd/${CODE_FD})" ;; *) . /dev/fd/${CODE_FD} ;; esac`

/** Enters the state's directory or its nearest ancestor, and restores the variables. */
export function restore({ cwd, variables }: State, prefix: string): Bytes {
  const attempts =
    cwd === undefined ? [] : withAncestors(cwd).map((directory) => `${prefix}cd -- ${quote(directory)}`)
  return [
    attempts.join(' || '),
    // Without this, a variable would keep the attributes that it was inherited with.
    `${prefix}unset -v ${['OLDPWD', CODE_VARIABLE, ...variables.keys()].join(' ')}`,
    ...[...variables.values()].filter(Boolean),
  ].join('\n')
}

export function assign(name: string, value: string | undefined, atFront: boolean): string {
  if (!isIdentifier(name)) return ''
  if (value === undefined) return `unset -v ${name}`
  return `export ${name}=${quote(value)}${atFront ? `"\${${name}:+:$${name}}"` : ''}`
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

/** The words of `list` that `other` lacks. */
export function missingFrom(other: readonly string[], list: readonly string[]): string[] {
  return list.filter((word) => !other.includes(word))
}
