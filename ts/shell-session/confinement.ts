// The one place where a session handles `confine`.

import type { CommandDefaults, Confine } from '../../index.js'
import { confine as rules } from '../core.ts'
import type { Runtime } from '../runtime.ts'

export interface Confined {
  confine: CommandDefaults['confine']
  release?: () => Promise<void>
}

/**
 * Turns plain rules into a confinement that the session's calls share. Relative paths start from the
 * session's first directory, wherever its calls go later.
 */
export async function confineSession(
  runtime: Runtime,
  confine: CommandDefaults['confine'],
  cwd: string,
): Promise<Confined> {
  if (confine === undefined || rules.isConfinement(confine) || !rules.checkConfine(confine, 'confine'))
    return { confine }
  const shared = await runtime.shareConfinement(confine as Confine, cwd)
  return { confine: shared, release: shared.dispose }
}
