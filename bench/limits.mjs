// How far a tree gets past its limits, and what watching it costs.

import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { run, spawn } from 'spawnkeep'
import { stat } from '../__test__/support/proc.mjs'

/** @typedef {import('./report.mjs').Report} Report */

const MIB = 2 ** 20
const ROUNDS = 9

/** Has the kernel fill its pages, which is faster than touching them. It gives up at 2 GiB. */
const ALLOCATOR = `import mmap
held = [mmap.mmap(-1, 4 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE) for _ in range(512)]`

/**
 * The worst of several rounds, as a multiple of the limit.
 *
 * @param {import('spawnkeep').RunSpec} spec
 * @param {import('spawnkeep').EndedBy} cause
 * @param {(result: import('spawnkeep').RunResult) => number} share
 */
async function worst(spec, cause, share) {
  let most = 0
  for (let round = 0; round < ROUNDS; round++) {
    const result = await run({ ...spec, timeoutMs: 20_000 })
    if (result.endedBy !== cause) throw new Error(`the tree was ended by ${result.endedBy}: ${result.stderr}`)
    most = Math.max(most, share(result))
  }
  return most
}

/** @param {Report} report */
export async function limits(report) {
  // These two figures are the kernel's, from when it reaped the processes, and owe nothing to a sample.
  const memory = { argv: ['/usr/bin/python3', '-c', ALLOCATOR], treeLimits: { memoryBytes: 512 * MIB } }
  const held = await worst(memory, 'memory', ({ usage }) => usage.maxRssBytes / (512 * MIB))
  report.amount(`Memory reached under a limit of 512 MiB, worst of ${ROUNDS}`, held, '× the limit', 1.25)

  const spinners = 'for n in 1 2 3 4; do while ((SECONDS < 20)); do :; done & done; wait'
  const busy = { argv: ['bash', '-c', spinners], treeLimits: { cpuMs: 1000 } }
  const used = await worst(busy, 'cpu', ({ treeUsage }) => treeUsage.cpuMs / 1000)
  report.amount(`Time used by 4 busy processes under a limit of 1 s, worst of ${ROUNDS}`, used, 's', 1.1)

  const idle = spawn({
    argv: ['bash', '-c', 'for n in {1..49}; do sleep 60 & done; echo up; wait'],
    treeLimits: { memoryBytes: 512 * MIB, cpuMs: 1000, processes: 64 },
    stdio: { stdout: { maxBytes: 9 } },
  })
  await idle.waitFor({ output: 'up' })
  await sleep(500)
  const nanoseconds = () => Number.parseInt(readFileSync(`/proc/${stat(idle.pid).ppid}/schedstat`, 'utf8'))
  const before = nanoseconds()
  await sleep(5000)
  report.amount('Watching an idle tree of 50 processes', (nanoseconds() - before) / 5e7, '% of a core', 1)
  await idle[Symbol.asyncDispose]()
}
