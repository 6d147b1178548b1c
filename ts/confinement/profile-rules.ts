// The rules under which a confined session reads the user's start-up files.

import type { Confine } from '../../index.js'
import { FIRM } from '../spec/confine.ts'

/**
 * Start-up files live in the home folder and often hold tokens. So they are read with the home in
 * view, but with nothing lasting to write to and no network. Relative paths keep their meaning only
 * if the confinement is made with the session's own directory.
 */
export function profileRules(rules: Confine): Confine {
  const { read, write = [] } = rules
  const firm: Confine | undefined = Reflect.get(rules, FIRM)
  return {
    ...showingHome(rules),
    ...(firm && { [FIRM]: showingHome(firm) }),
    read: read && [...read, ...write],
    write: write.filter((path) => path.startsWith('/dev/')),
    network: 'deny',
  }
}

/** Rules that give nothing back have not hidden the home as a whole. What is hidden inside it stays so. */
function showingHome(rules: Confine): Confine {
  return rules.except?.length ? { ...rules, except: [...rules.except, '~/'] } : rules
}
