// Runs the tests of confinement on Debian 12's own kernel, whose Landlock cannot stop `truncate`.

import { testInGuest } from './shared/qemu.mjs'

/** @param {import('./shared/bench.mjs').Bench} bench */
export async function test(bench) {
  testInGuest(bench, 'bookworm', [
    '--project=main',
    '--project=unprivileged',
    '__test__/confinement',
    '__test__/conformance',
  ])
}
