// Builds for Windows on this machine, and runs the tests under Wine.

import { succeeds } from './shared/bench.mjs'
import { environment, nodes, project, TARGET, WINE } from './windows/set-up.mjs'

/** The crates that build for Windows. */
const CRATES = ['--package=spawnkeep-protocol', '--package=spawnkeep-text']

/** @param {import('./shared/bench.mjs').Bench} bench */
export async function test(bench) {
  if (process.platform !== 'linux' || process.arch !== 'x64' || process.getuid?.() !== 0)
    throw new Error('this bench needs root on Linux x64, as Wine runs in a chroot')
  const { tally } = bench
  const env = environment(bench)
  nodes(bench)
  project(bench)
  const cargo = ['--target', TARGET, ...CRATES]

  if (bench.wants('clippy'))
    tally.step(['cargo', 'clippy', '--locked', '--all-targets', ...cargo, '--', '-D', 'warnings'], { env })

  // With a server that stays up, a program starts in a tenth of the time.
  if (!succeeds([WINE, '--server', '--persistent=60'], { env }))
    throw new Error(`another run is using the Wine in ${bench.folder}, or has done so within the last minute`)
  try {
    if (bench.wants('rust')) tally.cargoTest(cargo, { env })
  } finally {
    succeeds([WINE, '--server', '--kill'], { env })
  }
}
