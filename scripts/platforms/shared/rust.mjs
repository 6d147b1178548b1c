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
  const isInstalled = () => existsSync(run(['rustc', '--print', 'target-libdir', '--target', target]))
  if (isInstalled()) return []
  const version = run(['rustc', '--version']).split(' ')[1]
  const sysroot = bench.cached(`rust-std-${target}`, version, (folder) => {
    if (succeeds(['rustup', 'target', 'add', target], { timeout: 180_000 })) return
    if (!succeeds(['micromamba', '--version']))
      throw new Error(`\`rustup target add ${target}\` failed, and there is no micromamba to try instead`)
    // It has to be exactly the version of the compiler.
    const spec = `rust-std-${target}=${version}`
    run([
      'micromamba',
      'create',
      '-y',
      '-q',
      '-p',
      `${folder}/sysroot`,
      '-c',
      'conda-forge',
      '--no-deps',
      spec,
    ])
  })
  return isInstalled() ? [] : [`--sysroot=${sysroot}/sysroot`]
}
