// Prints how many MiB this process grows while 100 jobs flood both streams and nobody polls.

import { setTimeout as sleep } from 'node:timers/promises'
import { createJobs, run } from 'spawnkeep'
import { growthDuring } from './measure.mjs'

await run({ argv: ['true'] })
const jobs = createJobs({ maxJobs: 100 })
let ids = []
const growth = await growthDuring(async () => {
  ids = Array.from({ length: 100 }, () =>
    jobs.start('bench', { argv: ['sh', '-c', 'yes >&2 & yes'], timeoutMs: 60_000 }),
  )
  await sleep(8000)
})
for (const id of ids) {
  const { stdout, stderr } = await jobs.poll('bench', id)
  if (![stdout, stderr].every((text) => /\d{7} bytes omitted/.test(text)))
    throw new Error('a job has not filled its memory')
}
await jobs.shutdown()
console.log(growth)
