// What every bench gets: a cache folder outside the repository, and a place to count its results.

import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'

export class Bench {
  #only
  #began = performance.now()

  /**
   * @param {string} name
   * @param {import('../../tally.mjs').Tally} tally
   * @param {{ only?: string[], filter?: string[] }} options From the command line.
   */
  constructor(name, tally, { only, filter = [] }) {
    const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache')
    this.name = name
    this.tally = tally
    /** Arguments for vitest that narrow the run. */
    this.filter = filter
    /** It lasts from run to run, and deleting it is always safe. */
    this.folder = resolve(process.env.SPAWNKEEP_BENCHES || join(cache, 'spawnkeep-benches'), name)
    this.#only = only
    mkdirSync(this.folder, { recursive: true })
  }

  /**
   * Announces a step, and says whether to run it.
   *
   * @param {string} step
   */
  wants(step) {
    const wanted = this.#only?.includes(step) ?? true
    if (wanted) this.#say(step)
    return wanted
  }

  /**
   * Returns a folder of the cache, which `make` fills unless it has done so for the same `version`.
   * A folder that was left half made is made again.
   *
   * @param {string} name
   * @param {string} version
   * @param {(folder: string) => void} make
   */
  cached(name, version, make) {
    const folder = join(this.folder, name)
    const stamp = `${folder}.version`
    if (existsSync(folder) && existsSync(stamp) && readFileSync(stamp, 'utf8') === version) return folder
    this.#say(`setting up ${name}`)
    rmSync(stamp, { force: true })
    // Unlike Node's own, this never descends into a file system that is still mounted there.
    run(['rm', '-rf', '--one-file-system', folder])
    mkdirSync(folder, { recursive: true })
    make(folder)
    writeFileSync(stamp, version)
    return folder
  }

  /** @param {string} text */
  #say(text) {
    console.log(`== ${this.name} [${Math.round((performance.now() - this.#began) / 1000)} s]: ${text}`)
  }
}

/**
 * Runs a command of a bench's set-up, and returns what it prints. A failure throws, with its stderr.
 *
 * @param {string[]} argv
 * @param {Pick<import('node:child_process').ExecFileSyncOptions, 'cwd' | 'env' | 'timeout'>} [options]
 */
export function run([file, ...args], options) {
  return execFileSync(file, args, { stdio: 'pipe', encoding: 'utf8', maxBuffer: Infinity, ...options }).trim()
}

/**
 * Whether a command exists and succeeds.
 *
 * @param {Parameters<typeof run>} args
 */
export function succeeds(...args) {
  try {
    run(...args)
    return true
  } catch {
    return false
  }
}
