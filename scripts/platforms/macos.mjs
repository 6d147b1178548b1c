// Links both binaries for both of macOS's architectures, and runs clippy on that code. Nothing runs.

import { buildNative } from '../build-native.mjs'
import { crossEnvironment } from './shared/cross.mjs'

/** @param {import('./shared/bench.mjs').Bench} bench */
export function test(bench) {
  const env = crossEnvironment(bench)
  if (bench.wants('clippy'))
    bench.tally.step(
      [
        'cargo',
        'clippy',
        '--locked',
        '--quiet',
        '--workspace',
        '--target=aarch64-apple-darwin',
        '--',
        '-Dwarnings',
      ],
      { env },
    )
  for (const target of ['aarch64-apple-darwin', 'x86_64-apple-darwin']) {
    if (!bench.wants(target)) continue
    buildNative(target, { into: bench.folder, portable: true, env })
    if (bench.tally.step([process.execPath, 'scripts/check-portable.mjs', bench.folder])) bench.tally.passed++
  }
}
