// Rust's standard library for another target.

import { existsSync } from 'node:fs'
import { run } from './bench.mjs'
import * as conda from './conda.mjs'

/**
 * Uses the toolchain's own if it has one. Otherwise it gets one from conda-forge, into the bench's
 * cache, so that the toolchain stays as it is.
 *
 * @param {import('./bench.mjs').Bench} bench
 * @param {string} target
 * @returns {string[]} The flags with which rustc finds it.
 */
export function standardLibrary(bench, target) {
  if (existsSync(run(['rustc', '--print', 'target-libdir', '--target', target]))) return []
  const name = `rust-std-${target}`
  // It has to be exactly the version of the compiler.
  const version = run(['rustc', '--version']).split(' ')[1]
  const folder = bench.cached(name, version, (into) =>
    conda.install(`${into}/sysroot`, [`${name}=${version}`], ['--no-deps']),
  )
  return [`--sysroot=${folder}/sysroot`]
}
