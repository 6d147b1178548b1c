// One peer, in a process of its own. For each line `TASK COUNT` it prints that many samples.

import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { livingIn } from '../__test__/support/proc.mjs'
import { TREES } from '../__test__/support/trees.mjs'
import { growthDuring, time } from './measure.mjs'
import { packageOf, PEERS } from './peers.mjs'

const start = await PEERS[process.argv[2]]()
const DD = ['dd', 'if=/dev/zero', 'bs=1M', 'count=512']
const ballast = []

/** Each gives one sample: milliseconds, unless it says otherwise. @type {Record<string, (detail: string) => Promise<number>>} */
const TASKS = {
  true: () => time(() => start(['/bin/true']).done),
  piped: () => time(() => start(DD).done),
  collected: async () => time(async () => (await packageOf(process.argv[2])).run({ argv: DD })),
  /** MiB. */
  collectedGrowth: () => growthDuring(TASKS.collected),
  flood: () => time(() => start(['head', '-c', '32M', '/dev/zero']).done),
  async blocked() {
    const began = performance.now()
    const { done } = start(['/bin/true'])
    const blocked = performance.now() - began
    await done
    return blocked
  },
  async terminate() {
    const { stop } = start(['sleep', '20'])
    await sleep(3)
    return time(stop)
  },
  inFlight() {
    let left = 2000
    const lane = async () => {
      while (left-- > 0) await start(['/bin/true']).done
    }
    return time(() => Promise.all(Array.from({ length: 8 }, lane)))
  },
  /** Per command. */
  many: async (count) =>
    (await time(() => Promise.all(Array.from({ length: +count }, () => start(['/bin/true']).done)))) / +count,
  /** Per process. */
  async tree(count) {
    const handle = (await packageOf(process.argv[2])).spawn({
      argv: ['bash', '-c', `for i in $(seq ${count}); do sleep 60 & done; sleep .2; echo; wait`],
    })
    await handle.stdout[Symbol.asyncIterator]().next()
    return (await time(() => handle[Symbol.asyncDispose]())) / +count
  },
  /** How many GiB are now held. */
  ballast: async () => ballast.push(Buffer.alloc(2 ** 30, 1)),
  /** Starts a tree, and leaves it running. */
  async begin(detail) {
    const [index, cwd] = detail.split(',')
    start(['bash', '-c', TREES[index].script], cwd)
    return sleep(500, 0)
  },
  exit: () => process.exit(),
  /** How many processes of a tree outlive the peer's way to stop it. */
  async left(detail) {
    const [index, cwd] = detail.split(',')
    const { stop } = start(['bash', '-c', TREES[index].script], cwd)
    await sleep(500)
    await Promise.resolve()
      .then(stop)
      .catch(() => {})
    // Long enough for any escalation: execa's is the slowest, at 5 s.
    for (let waited = 0; waited < 6000 && livingIn(cwd).length > 0; waited += 500) await sleep(500)
    return livingIn(cwd).length
  },
}

for await (const line of createInterface({ input: process.stdin })) {
  const [task, count] = line.split(' ')
  const [name, details = ''] = task.split(':')
  const samples = []
  for (let index = 0; index < Number(count); index++)
    samples.push(...(await Promise.all(details.split(';').map(TASKS[name]))))
  console.log(JSON.stringify(samples))
}
