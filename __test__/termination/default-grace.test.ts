// SPAWNKEEP_GRACE_MS, for every way of starting a command.

import { expect, test } from 'vitest'
import { inHost } from '../support/index.ts'

// The command needs longer than the usual 2000 ms to clean up. It exits with 7 if it is given the time.
const WAYS = `
  import 'spawnkeep/register'
  import node from 'node:child_process'
  import { once } from 'node:events'
  const argv = ['sh', '-c', "trap 'sleep 2.3; exit 7' TERM; echo up; while :; do sleep .05; done"]
  const [file, ...args] = argv
  const end = async (handle, output) => {
    await once(output, 'data')
    handle.terminate()
    return (await handle.done).exitCode
  }
  const endPiped = (handle) => end(handle, handle.stdout)
  const ways = {
    spawn: () => endPiped(sk.spawn({ argv })),
    async run() {
      const controller = new AbortController()
      return (await sk.run({ argv, signal: controller.signal, onOutput: () => controller.abort() })).exitCode
    },
    terminal: () => sk.spawnTerminal({ argv }).then((terminal) => end(terminal, terminal.output)),
    async job() {
      const jobs = sk.createJobs()
      const id = jobs.start('me', { argv })
      await jobs.poll('me', id, { until: 'up', waitMs: 20_000 })
      return (await jobs.stop('me', id)).exitCode
    },
    registered: () => endPiped(node.spawn(file, args)),
    byHand() {
      const child = new node.ChildProcess()
      child.spawn({ file, args: argv, stdio: 'pipe' })
      return endPiped(child)
    },
    async sync() {
      await new Promise((resolve) => setTimeout(resolve, 200))
      return node.spawnSync(file, args, { maxBuffer: 1 }).status
    },
  }
  const results = await Promise.all(Object.values(ways).map((way) => Promise.resolve().then(way).catch(({ message }) => message)))
  console.log(JSON.stringify(results))`

test.for([
  ['20000', 7],
  ['0', null],
  ...['2s', '-1', '1e3', '2147483648'].map((value) => [
    value,
    expect.stringMatching(new RegExp(`^SPAWNKEEP_GRACE_MS must be .*"${value}"$`)),
  ]),
])('SPAWNKEEP_GRACE_MS=%s', async ([value, expected]) => {
  expect(await inHost(WAYS, { env: { SPAWNKEEP_GRACE_MS: value } })).toEqual(Array(7).fill(expected))
})

test("a command's own graceMs wins", async () => {
  const script = `console.log(JSON.stringify([
    (await sk.run({ argv: ['true'], graceMs: 5 })).exitCode,
    sk.spawnSync('true', { graceMs: 5 }).status,
  ]))`
  expect(await inHost(script, { env: { SPAWNKEEP_GRACE_MS: 'never read' } })).toEqual([0, 0])
})
