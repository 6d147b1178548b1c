// Builds for Windows on this machine, and runs the tests under Wine. Its steps are `clippy`, `rust`,
// `build` and `vitest`.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, rmSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { buildJavaScript } from '../build-js.mjs'
import { buildNative } from '../build-native.mjs'
import { bash, environment, nodes, project, TARGET, WINE } from './windows/set-up.mjs'

const WORKSPACE = ['--workspace', '--target', TARGET]
const OUTPUT = resolve(process.env.CARGO_TARGET_DIR ?? 'target', TARGET, 'debug')
const HELPER = join(OUTPUT, 'spawnkeep-keeper.exe')

/** What the tests need of the repository. */
const SOURCES = [
  '__test__',
  'dist',
  'examples',
  'index.d.ts',
  'package.json',
  'scripts',
  'ts',
  'types',
  'vitest.config.mjs',
]

/** @type {(path: string) => string} */
const inWine = (path) => `Z:${path.replaceAll('/', '\\')}`

/** @param {import('./shared/bench.mjs').Bench} bench */
export async function test(bench) {
  if (process.platform !== 'linux' || process.arch !== 'x64' || process.getuid?.() !== 0)
    throw new Error('this bench needs root on Linux x64, as Wine runs in a chroot')
  const { tally } = bench
  const env = { ...environment(bench), CARGO_PROFILE_DEV_DEBUG: '0' }
  const [copy, executables] = [project(bench), nodes(bench)]
  if (bench.wants('set-up')) bash(bench)

  if (bench.wants('clippy'))
    tally.step(
      ['cargo', 'clippy', '--locked', '--quiet', '--all-targets', ...WORKSPACE, '--', '-D', 'warnings'],
      { env },
    )
  if (bench.wants('build') && !build(bench, env, copy)) return

  if (bench.wants('rust')) tally.cargoTest(WORKSPACE, { env })
  if (bench.wants('vitest')) await runVitest(bench, env, copy, executables)
}

/**
 * Builds the helper, and then the addon that embeds it. These are debug builds, which share all their
 * dependencies with the Rust tests. They stay out of native/, from where `npm pack` would ship them.
 *
 * @param {import('./shared/bench.mjs').Bench} bench
 * @param {NodeJS.ProcessEnv} env
 * @param {string} copy
 */
function build({ tally }, env, copy) {
  const argv = ['cargo', 'build', '--locked', '--quiet', '--all-targets', ...WORKSPACE]
  if (!tally.step(argv, { env }) || !tally.step(argv, { env: { ...env, SPAWNKEEP_EMBED: HELPER } }))
    return false
  cpSync(HELPER, join(copy, 'native/spawnkeep-keeper.win32-x64.exe'))
  cpSync(join(OUTPUT, 'spawnkeep.dll'), join(copy, 'native/spawnkeep.win32-x64-msvc.node'))
  return true
}

/**
 * @param {import('./shared/bench.mjs').Bench} bench
 * @param {NodeJS.ProcessEnv} env
 * @param {string} copy The folder that stands in for a checkout on Windows.
 * @param {Record<string, string>} executables
 */
async function runVitest(bench, env, copy, executables) {
  await buildJavaScript()
  for (const name of SOURCES) {
    rmSync(join(copy, name), { recursive: true, force: true })
    cpSync(name, join(copy, name), { recursive: true, filter: (path) => !path.endsWith('node_modules') })
  }
  // The host uploads this to its far side, so it must speak today's protocol.
  const linuxKeeper = 'native/spawnkeep-keeper.linux-x64'
  buildNative()
  cpSync(linuxKeeper, join(copy, linuxKeeper))

  const farSide = spawn(process.execPath, ['scripts/platforms/windows/far-side.mjs'], {
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  try {
    const [address] = await once(farSide.stdout, 'data', { signal: AbortSignal.timeout(60_000) })
    const paths = Object.entries(executables).map(([name, path]) => ({ name, path: inWine(path) }))
    const settings = {
      SPAWNKEEP_TEST_WINE: '1',
      SPAWNKEEP_TEST_BASH: inWine(bash(bench)),
      SPAWNKEEP_TEST_NODES: JSON.stringify(paths),
      SPAWNKEEP_TEST_FAR_SIDE: String(address),
    }
    bench.tally.vitest([WINE, executables.node22], bench.filter, { cwd: copy, env: { ...env, ...settings } })
  } finally {
    farSide.stdin.end()
  }
}
