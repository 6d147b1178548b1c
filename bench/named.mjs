// Finding named trees again.

import { createRuntime } from 'spawnkeep'
import { delayedRuntime, ROUND_TRIP_MS } from './links.mjs'
import { interleave, time } from './measure.mjs'

/** @param {import('./report.mjs').Report} report */
export async function named(report) {
  process.env.SPAWNKEEP_NAMED_DIR = `${report.scratch}/named`
  const local = createRuntime()
  const far = delayedRuntime(report.scratch, 'named')
  for (let index = 0; index < 1000; index++)
    await local.spawn({ name: `tree ${index}`, argv: ['true'] }).waitForExit()

  /** Each sample has a new tree, since a runtime connects to a keeper only once. */
  const attachNew = (/** @type {import('spawnkeep').Runtime} */ runtime) => async () => {
    const tree = local.spawn({ name: 'tree 0', argv: ['sleep', '20'] })
    await tree.started
    const ms = await time(() => runtime.attach('tree 0'))
    await tree[Symbol.asyncDispose]()
    return ms
  }
  const times = await interleave(21, {
    local: attachNew(local),
    far: attachNew(far),
    list: () => time(local.listNamed),
  })
  if ((await local.listNamed()).length !== 1000) throw new Error('the list is not whole')
  report.amount('Named trees: `attach`', times.local, 'ms', 5)
  report.amount('Named trees: `attach` on a warm link', times.far / ROUND_TRIP_MS, 'round trips', 1.5)
  report.amount('Named trees: `listNamed` of 1,000 records', times.list, 'ms', 100)
  await Promise.all([local.dispose(), far.dispose()])
  delete process.env.SPAWNKEEP_NAMED_DIR
}
