// What one command's worst output costs the others: late timeouts, a blocked event loop, and memory.

import { writeFileSync } from 'node:fs'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { converse, here } from './measure.mjs'

/** @typedef {import('./report.mjs').Report} Report */

const CSI = '\u001B['
const TIMEOUT_MS = 50
const TIMEOUTS_FOR_EACH = 20

/** The costliest output that is known for each renderer, and the side of the terminal that it is printed on. */
const WORST = [
  { side: 1000, output: '\u001B#8' },
  { side: 1000, output: `${CSI}41m${CSI}2J${CSI}42m${CSI}2J` },
  { side: 1000, output: `\u001B#8${CSI}?47h${CSI}?47l` },
  { side: 1000, output: `${CSI}999S` },
  { side: 80, output: '\u001Bc' },
  { output: `${CSI}?47h${CSI}999Bx` },
  { output: `${CSI}999Cx\n` },
]

/** @param {Report} report */
export async function neighbours(report) {
  const { createJobs, run } = await import('spawnkeep')
  const [jobs, file] = [createJobs(), `${report.scratch}/worst`]
  let [lateMs, blockedMs] = [0, 0]
  await run({ argv: ['true'] })
  for (const { side, output } of WORST) {
    writeFileSync(file, output.repeat(1e6 / output.length))
    const delay = monitorEventLoopDelay({ resolution: 1 })
    delay.enable()
    const id = jobs.start('bench', {
      argv: ['sh', '-c', 'while cat "$0"; do :; done', file],
      terminal: side ? { rows: side, cols: side } : false,
      plain: true,
      timeoutMs: 60_000,
    })
    const polling = jobs.poll('bench', id, { until: 'never', waitMs: 60_000 }).catch(() => {})
    for (let round = 0; round < TIMEOUTS_FOR_EACH; round++) {
      const { durationMs } = await run({ argv: ['sleep', '30'], timeoutMs: TIMEOUT_MS })
      lateMs = Math.max(lateMs, durationMs - TIMEOUT_MS)
    }
    await Promise.all([jobs.stop('bench', id), polling])
    delay.disable()
    blockedMs = Math.max(blockedMs, delay.max / 1e6)
  }
  report.amount('A 50 ms timeout beside the worst output for a screen or `plain`: late by', lateMs, 'ms', 25)
  report.amount('The event loop during the same, with `until`: blocked for', blockedMs, 'ms', 50)
}

/** @param {Report} report */
export async function resizes(report) {
  const results = []
  for (const size of ['1000 1', '1 1', '1000 2', '1000 500', '1000 999', '1 1000']) {
    // A process of its own for each, since the peak of its memory can only go up.
    const host = converse([process.execPath, here('resizing-host.mjs'), ...size.split(' ')])
    results.push(await host.read())
    await host.close()
  }
  report.amount(
    'The slowest resize of a full 1000×1000 screen',
    Math.max(...results.map(({ ms }) => ms)),
    'ms',
    1000,
  )
  report.amount(
    'The most memory that one adds',
    Math.max(...results.map(({ mebibytes }) => mebibytes)),
    'MiB',
    100,
  )
}
