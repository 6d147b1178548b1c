// Finds a binary, whether this code runs from its package or from somebody's bundle.

import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { isAbsolute, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'

/** Looks in this package or beside its bundle, and then in the packages that can be resolved from there. */
export function find(name: string, platformPackage: string | undefined): string | undefined {
  // An ES module bundle has no `__filename`, and some bundlers fill in the one of the build machine.
  const here = runningFile() ?? (typeof __filename === 'string' ? resolve(__filename) : process.argv[1])
  if (here === undefined) return undefined
  // The folder above a bundle is not its own, and anybody may have put something there.
  const isInPackage = /[\\/]dist[\\/]core\.cjs$/.test(here)
  const resolved = (id: string): string => createRequire(here).resolve(id)
  return (
    existing(() => join(here, isInPackage ? '../../native' : '..', name)) ??
    existing(() => platformPackage && resolved(`${platformPackage}/${name}`)) ??
    existing(() => join(resolved('spawnkeep/package.json'), '../native', name))
  )
}

/** A package may be missing, and a permission model throws for a place that the host may not read. */
function existing(place: () => string | undefined): string | undefined {
  try {
    const file = place()
    return file !== undefined && existsSync(file) ? file : undefined
  } catch {
    return undefined
  }
}

/** The file that holds this code, from a stack trace. This is CommonJS, so it cannot use `import.meta`. */
function runningFile(): string | undefined {
  const { prepareStackTrace, stackTraceLimit } = Error
  // Under --frozen-intrinsics these fail quietly, and the stack stays a string.
  Reflect.set(Error, 'stackTraceLimit', 1)
  Reflect.set(Error, 'prepareStackTrace', (_: Error, sites: NodeJS.CallSite[]) => sites[0]?.getFileName())
  const name: unknown = new Error('where this runs').stack
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace)
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit)
  if (typeof name !== 'string') return undefined
  if (name.startsWith('file:')) return fileURLToPath(name)
  return isAbsolute(name) ? name : undefined
}
