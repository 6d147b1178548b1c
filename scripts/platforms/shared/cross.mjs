// Builds for other Linuxes and for macOS, the way that a release does.
//
// Zig links for any of them. The standard library is built from source, by a copy of this machine's
// Rust version from conda-forge, so the machine's own toolchain needs nothing added to it.

import { cpSync, mkdirSync, rmSync } from 'node:fs'
import { delimiter, join, resolve } from 'node:path'
import { buildJavaScript } from '../../build-js.mjs'
import { buildNative } from '../../build-native.mjs'
import { Bench, run } from './bench.mjs'
import * as conda from './conda.mjs'

const PYTHON_PACKAGES = ['ziglang==0.17.1', 'cargo-zigbuild==0.24.1']

/**
 * The environment in which `cargo zigbuild` works for any target. All benches share the tools.
 *
 * @param {Bench} bench
 * @returns {NodeJS.ProcessEnv}
 */
export function crossEnvironment({ tally }) {
  const tools = new Bench('cross', tally, {})
  const version = run(['rustc', '--version']).split(' ')[1]
  const rust = tools.cached('rust', version, (folder) => {
    const packages = ['rust', 'rust-src', 'rust-std-x86_64-unknown-linux-gnu'].map(
      (name) => `${name}=${version}`,
    )
    conda.install(`${folder}/root`, packages, ['--no-deps'])
  })
  const zig = tools.cached('zig', PYTHON_PACKAGES.join(), (folder) => {
    run(['python3', '-m', 'pip', 'install', '--quiet', '--target', folder, ...PYTHON_PACKAGES])
  })
  return {
    ...process.env,
    PATH: [`${rust}/root/bin`, `${zig}/bin`, process.env.PATH].join(delimiter),
    PYTHONPATH: zig,
    CARGO_TARGET_DIR: resolve(process.env.CARGO_TARGET_DIR ?? 'target', 'cross'),
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER: 'cc',
    RUSTC_BOOTSTRAP: '1',
    CARGO_UNSTABLE_BUILD_STD: 'std,panic_abort,panic_unwind',
    // Optimising would take most of the time, and show nothing about the platform.
    CARGO_PROFILE_RELEASE_OPT_LEVEL: '0',
    CARGO_PROFILE_RELEASE_LTO: 'off',
    CARGO_PROFILE_RELEASE_CODEGEN_UNITS: '16',
  }
}

/**
 * Makes a project in `folder` that has the package installed, and the checks in `__test__/platforms/`.
 *
 * @param {Bench} bench
 * @param {string} folder
 * @param {string} [target] By default, the package has the binaries of an ordinary build for this machine.
 */
export async function installProject(bench, folder, target) {
  const installed = join(folder, 'node_modules/spawnkeep')
  rmSync(folder, { recursive: true, force: true })
  mkdirSync(installed, { recursive: true })
  buildNative(target, {
    into: join(installed, 'native'),
    ...(target && { portable: true, env: crossEnvironment(bench) }),
  })
  await buildJavaScript()
  for (const name of ['package.json', 'dist']) cpSync(name, join(installed, name), { recursive: true })
  for (const name of [
    'platforms/checks.mjs',
    'platforms/brokered.mjs',
    'support/proc.mjs',
    'support/trees.mjs',
  ])
    cpSync(join('__test__', name), join(folder, name))
}
