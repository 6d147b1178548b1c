// Finds and loads the addon, on first use. Nothing else knows where the binaries are.

import { existsSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { homedir, type } from 'node:os'
import { dirname, isAbsolute, join, resolve } from 'node:path'
import bundled from '#bundled-addon'
import { codedError, messageOf } from '../errors.ts'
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
  const file = find(`spawnkeep-keeper.linux-${arch}`, undefined)
  return file === undefined ? undefined : readFileSync(file)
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
  const file = process.env.SPAWNKEEP_ADDON || find(name, `spawnkeep-${triple}`)
  if (file === undefined) {
    const embedded = bundled?.(triple)
    if (embedded) return { addon: embedded as Addon, directory: dirname(process.execPath) }
    throw new Error(`${name} is not in the package, in spawnkeep-${triple}, or beside the program`)
  }
  const module = { exports: {} }
  process.dlopen(module, resolve(file))
  return { addon: module.exports as Addon, directory: dirname(resolve(file)) }
}

/** The C library is part of an addon's name, since one for glibc can crash a musl host as it loads. */
function libc(): string[] {
  if (process.platform !== 'linux') return process.platform === 'win32' ? ['msvc'] : []
  // Much quicker than `process.report`, and nothing works without /proc anyway.
  return [readFileSync('/proc/self/maps', 'latin1').includes('/ld-musl-') ? 'musl' : 'gnu']
}

/** Looks in this package, then beside a bundle, then in the packages that can be resolved from there. */
function find(name: string, platformPackage: string | undefined): string | undefined {
  // An ES module bundle has no `__filename`.
  const here = typeof __filename === 'string' ? __filename : resolve(process.argv[1] ?? 'index.js')
  const near = [join(here, '../../native', name), join(here, '..', name)].find((file) => existsSync(file))
  if (near !== undefined) return near
  const within = (packageName: string | undefined, folder: string): string | undefined => {
    try {
      const file = join(createRequire(here).resolve(`${packageName}/package.json`), '..', folder, name)
      return existsSync(file) ? file : undefined
    } catch {
      return undefined
    }
  }
  return (platformPackage && within(platformPackage, '.')) ?? within('spawnkeep', 'native')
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
