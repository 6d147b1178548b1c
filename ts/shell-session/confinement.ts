// The one place where a session handles `confine`.

import { posix } from 'node:path'
import type { CommandDefaults } from '../../index.js'
import type { Runtime } from '../runtime.ts'

export interface Confined {
  confine: CommandDefaults['confine']
  release?: () => Promise<void>
}

/** Relative paths start from the session's first directory, wherever its calls go later. */
export async function confineSession(
  _runtime: Runtime,
  confine: CommandDefaults['confine'],
  cwd: string,
): Promise<Confined> {
  if (confine === undefined) return { confine }
  const anchored = Object.entries(confine).map(([key, value]) => [
    key,
    Array.isArray(value)
      ? value.map((path: string) => (posix.isAbsolute(path) ? path : `${cwd}/${path}`))
      : value,
  ])
  return { confine: Object.fromEntries(anchored) }
}
