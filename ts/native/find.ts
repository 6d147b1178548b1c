// Finds a binary, whether this code runs from its package or from somebody's bundle.

import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { isAbsolute, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'

/** Looks in this package, then beside a bundle, then in the packages that can be resolved from there. */
export function find(name: string, platformPackage: string | undefined): string | undefined {
  for (const here of startingPoints()) {
    const within = (packageName: string, folder: string): string =>
      join(createRequire(here).resolve(`${packageName}/package.json`), '..', folder, name)
    const file =
      existing(() => join(here, '../../native', name)) ??
      existing(() => join(here, '..', name)) ??
      existing(() => platformPackage && within(platformPackage, '.')) ??
      existing(() => within('spawnkeep', 'native'))
    if (file !== undefined) return file
  }
  return undefined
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

/** The files to start from, best first. */
function* startingPoints(): Generator<string> {
  // An ES module bundle has no `__filename`, and some bundlers fill in the one of the build machine.
  if (typeof __filename === 'string') yield resolve(__filename)
  const running = runningFile()
  if (running !== undefined) yield running
  if (typeof __filename !== 'string') yield resolve(process.argv[1] ?? 'index.js')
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
