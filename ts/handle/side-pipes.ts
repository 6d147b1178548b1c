// Two pipes beside a shell's standard streams: one brings it code to run, and it reports on the other.
//
// Unlike a file, a pipe needs no place that a confined command may touch, no other process can find it,
// and nothing of it is left after a crash.

import type { CollectEntry } from '../native/events.ts'
import * as check from '../spec/check.ts'
import type { Starter } from './handle.ts'

// These are above the descriptors that scripts name by hand, and above those that shells hand out first.
export const CODE_FD = 28
export const REPORT_FD = 29

/** The handle's `sideOutput` then has as much of the report as `keep` says. Without `keep`, there is no second pipe. */
export function withSidePipes(code: Uint8Array, keep?: Omit<CollectEntry, 'type'>): Starter {
  return (checked, start) => {
    const { spec } = checked
    for (const fd of keep ? [CODE_FD, REPORT_FD] : [CODE_FD]) {
      if (spec.stdio[fd]?.type === 'duplex')
        throw check.invalid(`stdio.extra[${fd}] is taken, as the session's state passes through it`)
    }
    while (spec.stdio.length < CODE_FD) spec.stdio.push({ type: 'ignore' })
    spec.stdio[CODE_FD] = { type: 'input' }
    if (keep) {
      spec.stdio[REPORT_FD] = { type: 'collect', ...keep }
      spec.rootOnlyFd = REPORT_FD
    }
    const handle = start(checked)
    // A write fails only if the shell has gone, and its outcome tells of that.
    handle.sideInputWritten = new Promise((resolve) =>
      handle.sideInput ? handle.sideInput.write(code, () => resolve()) : resolve(),
    )
    handle.sideInput?.end()
    return handle
  }
}
