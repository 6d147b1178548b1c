// What a session does not take over from the user's start-up files.

import { addon } from '../../native/load.ts'
import { toEnvironment } from '../../spec/environment.ts'
import type { Setup } from './call.ts'
import { toText, without, type State } from './state.ts'

/** direnv and mise keep an encoded copy here of every variable that they have set. */
const COPIES = ['DIRENV_DIFF', '__MISE_DIFF']

const FOR_A_KEYBOARD = [
  // With nobody to answer, these would do nothing, and exit with 0.
  /^builtin alias (-- )?(rm|cp|mv|ln)=.* (-[a-zA-Z]*[iI]|--interactive)/,
  // Git Bash puts this before `node` and others, and it fails without a terminal.
  /^builtin alias [^=]+='winpty /,
  /^builtin (set -o|setopt) noclobber$/,
]

/** Drops the variables that the session's scrub and `dropEnv` would keep a command from inheriting. */
export function scrubbed({ defaults, dialect }: Setup, state: State): State {
  // `inheritEnv` chooses among the host's variables. Of the profile's, only `'all'` changes anything.
  const { dropEnv = [], keepEnv = [], inheritEnv } = defaults
  const filters = toEnvironment({
    dropEnv: [...dropEnv],
    keepEnv: [...keepEnv],
    inheritEnv: inheritEnv === 'all' ? 'all' : 'scrubbed',
  })
  const entries = [...state.variables].map(([name, declaration]) =>
    declaration === undefined ? '' : `${name}=${toText(dialect.valueIn(declaration))}\0`,
  )
  const dropped = new Set(addon().droppedNames(JSON.stringify(filters), entries.join('')))
  return without(state, (name) => dropped.has(name) || (dropped.size > 0 && COPIES.includes(name)))
}

/** Drops what only suits a person at a keyboard. */
export function forScripts(state: State): State {
  const settings = state.settings.filter(
    (setting) => !FOR_A_KEYBOARD.some((pattern) => pattern.test(setting)),
  )
  return { ...state, settings }
}
