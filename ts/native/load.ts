// Finds and loads the addon, on first use. Nothing outside this folder knows where the binaries are.

import { readFileSync } from 'node:fs'
import { homedir, type } from 'node:os'
import { dirname, isAbsolute, join, resolve } from 'node:path'
import { codedError, messageOf } from '../protocol/errors.ts'
import { asset, withFile } from './asset.ts'
import { find } from './find.ts'
import type { Addon } from './types.ts'

/** The systems that have an addon, by `process.platform`, with what each calls itself. */
const SYSTEMS: Record<string, string> = { linux: 'Linux', darwin: 'Darwin', win32: 'Windows_NT' }

let loaded: { addon: Addon; directory: string } | Error | undefined

/** The addon. Throws `UNSUPPORTED`, with the cause, if there is none for this machine. */
export function addon(): Addon {
  return load().addon
}

/** The places where this machine's static executable may be run from. */
export function keeperPlaces(): { keeper: string | undefined; beside: string; cache: string | undefined } {
  const keeper = process.env.SPAWNKEEP_KEEPER
  const extension = process.platform === 'win32' ? '.exe' : ''
  return {
    keeper: keeper ? resolve(keeper) : undefined,
    beside: join(load().directory, `spawnkeep-keeper.${process.platform}-${process.arch}${extension}`),
    cache: cacheDirectory(),
  }
}

/** The static executable for a Linux machine of this architecture, if the package has it. */
export function linuxKeeper(arch: 'x64' | 'arm64'): Buffer | undefined {
  if (process.platform === 'linux' && process.arch === arch) return addon().embeddedKeeper()
  const name = `spawnkeep-keeper.linux-${arch}`
  const file = find(name, undefined)
  return file === undefined ? asset(name) : readFileSync(file)
}

function load(): { addon: Addon; directory: string } {
  if (loaded instanceof Error) throw loaded
  if (loaded !== undefined) return loaded
  try {
    return (loaded = open())
  } catch (cause) {
    const message = `spawnkeep cannot load its addon: ${messageOf(cause)}`
    // A shortage of descriptors passes, and is not held against the machine.
    if (/too many open files/i.test(message)) throw codedError('EMFILE', message, { cause })
    throw (loaded = codedError('UNSUPPORTED', message, { cause }))
  }
}

function open(): { addon: Addon; directory: string } {
  // The two differ where a test suite has redefined `process.platform`.
  if (SYSTEMS[process.platform] !== type())
    throw new Error(`there is none for ${process.platform} on ${type()}`)
  const triple = [process.platform, process.arch, ...libc()].join('-')
  const name = `spawnkeep.${triple}.node`
  const file = process.env.SPAWNKEEP_ADDON || find(name, `@spawnkeep/${triple}`)
  if (file !== undefined) return { addon: dlopen(resolve(file)), directory: dirname(resolve(file)) }
  const embedded = inSingleExecutable(name, triple)
  if (embedded !== undefined) return { addon: embedded, directory: dirname(process.execPath) }
  throw new Error(`${name} is not in the package, in @spawnkeep/${triple}, or beside the program`)
}

function inSingleExecutable(name: string, triple: string): Addon | undefined {
  const bytes = asset(name)
  if (bytes !== undefined) return withFile(name, bytes, cacheDirectory(), dlopen)
  // scripts/addon-hints.mjs makes this module.
  const hints = require('#bundled-addon') as { embedded?: (triple: string) => Addon | undefined }
  return hints.embedded?.(triple)
}

function dlopen(file: string): Addon {
  const module = { exports: {} }
  process.dlopen(module, file)
  return module.exports as Addon
}

/** The C library is part of an addon's name, since one for glibc can crash a musl host as it loads. */
function libc(): string[] {
  if (process.platform !== 'linux') return process.platform === 'win32' ? ['msvc'] : []
  const { Deno } = globalThis as { Deno?: { build?: { env?: string } } }
  if (Deno?.build?.env) return [Deno.build.env]
  // Node's permission model can hide /proc. The report always works, but takes several milliseconds.
  const libraries =
    'permission' in process
      ? (report() as { sharedObjects: string[] }).sharedObjects.join('\n')
      : readFileSync('/proc/self/maps', 'latin1')
  // The file that holds musl has no fixed name. Alpine's gcompat gives one of its own the name of glibc's.
  return [
    /\/libc(\.so\.6|-2\.\d+\.so)\b/.test(libraries) && !libraries.includes('/ld-musl-') ? 'gnu' : 'musl',
  ]
}

function report(): object {
  // Otherwise it looks up the name of every open socket's peer.
  const before: unknown = Reflect.get(process.report, 'excludeNetwork')
  Reflect.set(process.report, 'excludeNetwork', true)
  try {
    return process.report.getReport()
  } finally {
    Reflect.set(process.report, 'excludeNetwork', before)
  }
}

function cacheDirectory(): string | undefined {
  try {
    const { LOCALAPPDATA, XDG_CACHE_HOME } = process.env
    const base = (process.platform === 'win32' ? LOCALAPPDATA : XDG_CACHE_HOME) || join(homedir(), '.cache')
    return isAbsolute(base) ? join(base, 'spawnkeep') : undefined
  } catch {
    // This user has no home.
    return undefined
  }
}
