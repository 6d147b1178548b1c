// Runs the checks under gVisor, a kernel in user space that several serverless platforms use.

import { installProject } from './shared/cross.mjs'
import { unpack } from './shared/guest.mjs'

/** @param {import('./shared/bench.mjs').Bench} bench */
export async function test(bench) {
  const tools = bench.cached('runsc', 'trixie', (folder) =>
    unpack(folder, { suite: 'trixie', arch: 'amd64' }, ['runsc']),
  )
  const project = `${bench.folder}/project`
  if (bench.wants('build')) await installProject(bench, project)
  // A sandbox that freezes ignores every other signal.
  const runsc = ['timeout', '--signal=KILL', '900', `${tools}/usr/bin/runsc`, `--root=${bench.folder}/state`]
  if (bench.wants('checks'))
    bench.tally.counted([
      ...runsc,
      '--network=none',
      '--ignore-cgroups',
      'do',
      process.execPath,
      `${project}/platforms/checks.mjs`,
    ])
}
