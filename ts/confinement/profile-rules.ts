// The rules under which a confined session reads the user's start-up files.

import type { Confine } from '../../index.js'

/**
 * Start-up files live in the home folder and often hold tokens. So they are read with the home in
 * view, but with nothing lasting to write to and no network. Relative paths keep their meaning only
 * if the confinement is made with the session's own directory.
 */
export function profileRules(rules: Confine): Confine {
  const { read, write = [] } = rules
  return {
    ...rules,
    read: read && [...read, ...write],
    write: write.filter((path) => path.startsWith('/dev/')),
    network: 'deny',
  }
}
