// Builds for musl, and runs the checks in a BusyBox system like Alpine's, with no network but a loopback of its own.

import { crossEnvironment, installProject } from './shared/cross.mjs'
import { muslSystem } from './shared/guest.mjs'

/** @param {import('./shared/bench.mjs').Bench} bench */
export async function test(bench) {
  const system = muslSystem(bench)
  if (bench.wants('set-up')) crossEnvironment(bench)
  if (bench.wants('build')) await installProject(bench, `${system}/project`, 'x86_64-unknown-linux-musl')
  // The shell stays as PID 1, which reaps orphans. Its mounts go with its namespace.
  const enter =
    'mount --rbind /dev "$0/dev" && mount -t proc proc "$0/proc" && chroot "$0" /bin/busybox ip link set lo up && chroot "$0" /bin/env -i PATH=/bin "$@"; exit'
  const isolated = [
    'unshare',
    '--mount',
    '--net',
    '--pid',
    '--fork',
    '--kill-child',
    'sh',
    '-c',
    enter,
    system,
  ]
  if (bench.wants('checks')) bench.tally.counted([...isolated, 'node', '/project/platforms/checks.mjs'])
}
