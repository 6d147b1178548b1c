// Rust's standard library for another target.

import { existsSync } from 'node:fs'
import { run, succeeds } from './bench.mjs'

/**
 * Gets it from rustup where that works, and otherwise from conda-forge.
 *
 * @param {import('./bench.mjs').Bench} bench
 * @param {string} target
 * @returns {string[]} The flags with which rustc finds it.
 */
export function standardLibrary(bench, target) {
  if (existsSync(run(['rustc', '--print', 'target-libdir', '--target', target]))) return []
  const name = `rust-std-${target}`
  const hasFallenBack = existsSync(`${bench.folder}/${name}/sysroot`)
  if (!hasFallenBack && succeeds(['rustup', 'target', 'add', target], { timeout: 180_000 })) return []
  // It has to be exactly the version of the compiler.
  const version = run(['rustc', '--version']).split(' ')[1]
  const folder = bench.cached(name, version, (into) => {
    if (!succeeds(['micromamba', '--version']))
      throw new Error(`\`rustup target add ${target}\` failed, and there is no micromamba to try instead`)
    const options = ['--yes', '--quiet', '--no-deps', '--channel=conda-forge', `--prefix=${into}/sysroot`]
    run(['micromamba', 'create', ...options, `${name}=${version}`])
  })
  return [`--sysroot=${folder}/sysroot`]
}
