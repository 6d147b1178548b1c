// The one place where a session handles `confine`.

import type { CommandDefaults } from '../../../index.js'
import { createConfinement } from '../../confinement/shared.ts'
import type { Launcher } from '../../handle/launcher.ts'
import { checkConfine, isConfinement } from '../../spec/confine.ts'

export interface Confined {
  confine: CommandDefaults['confine']
  release?: () => Promise<void>
}

/**
 * Turns plain rules into a confinement that the session's calls share. Relative paths start from the
 * session's first directory, wherever its calls go later.
 */
export async function confineSession(
  runtime: Launcher,
  confine: CommandDefaults['confine'],
  cwd: string,
): Promise<Confined> {
  if (confine === undefined || isConfinement(confine) || !checkConfine(confine, 'confine')) return { confine }
  const shared = await createConfinement(runtime.client(), confine, cwd)
  return { confine: shared, release: shared.dispose }
}
