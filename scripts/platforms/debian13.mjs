// Runs the broker's tests on Debian 13's own kernel, with Yama set as Ubuntu sets it: a process may read the memory
// only of its descendants.

import { testInGuest } from './shared/qemu.mjs'

/** @param {import('./shared/bench.mjs').Bench} bench */
export async function test(bench) {
  testInGuest(bench, 'trixie', ['--project=main', '__test__/broker'], { 'kernel/yama/ptrace_scope': 1 })
}
