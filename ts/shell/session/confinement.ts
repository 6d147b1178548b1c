// The one place where a session handles `confine`.

import type { Confine, Confinement } from '../../../index.js'
import { profileRules } from '../../confinement/profile-rules.ts'
import { createConfinement } from '../../confinement/shared.ts'
import { checkConfine, isConfinement, rulesOf } from '../../spec/confine.ts'
import type { Setup } from './call.ts'

export interface Confined {
  confinement: Confinement
  /** Ends it, if the session has made it for itself. */
  release?: () => Promise<void>
}

/**
 * Turns plain rules into a confinement that the session's calls share. Relative paths start from `cwd`, the
 * session's first directory, wherever its calls go later.
 */
export async function confineSession(setup: Setup, cwd: string): Promise<Confined | undefined> {
  const { confine } = setup.defaults
  if (isConfinement(confine)) return { confinement: confine as Confinement }
  if (confine === undefined || !checkConfine(confine, 'confine')) return undefined
  const confinement = await share(setup, confine as Confine, cwd)
  return { confinement, release: confinement.dispose }
}

/** The confinement in which a confined session reads the user's start-up files. */
export async function confineProfile(setup: Setup, cwd: string): Promise<Confinement | undefined> {
  const { confine } = setup.defaults
  if (confine === undefined || !checkConfine(confine, 'confine')) return undefined
  return await share(setup, profileRules(rulesOf(confine)), cwd)
}

export function withConfinement(setup: Setup, confine: Confinement | undefined): Setup {
  return { ...setup, defaults: { ...setup.defaults, confine } }
}

function share({ runtime, defaults }: Setup, rules: Confine, cwd: string): Promise<Confinement> {
  return createConfinement(runtime.client(), rules, cwd, defaults)
}
