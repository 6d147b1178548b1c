// What a child wrote or sent before it exited is emitted before `exit`, every time.

import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { spawn } from 'spawnkeep'
import { expect, test } from 'vitest'
import { inHost, nodes, repository } from '../support/index.ts'

const script = readFileSync(`${repository}__test__/fixtures/ordering.mjs`, 'utf8')

test.for(nodes)(
  "output and messages come in Node's order, on $name",
  { timeout: 180_000 },
  async ({ path }) => {
    const under = (...args) => inHost(script, { path, args, prelude: '' })
    const expected = await under('node:child_process', 'parked', '8')
    expect(Object.values(expected).map(({ length }) => length)).toEqual(Array(10).fill(1))
    expect(expected).toMatchObject({
      'pipes, 8 at a time': [{ bytes: [0, 4, 4, 6] }],
      'messages, 8 at a time': [{ messages: ['one', 'two'] }],
    })
    expect(await under('spawnkeep', 'parked', '24')).toEqual(expected)
    expect(await under('spawnkeep', 'free', '200')).toEqual(expected)
  },
)

test('the exit has been emitted by the time of the proof', async () => {
  for (let round = 0; round < 50; round++) {
    const child = spawn('sh', ['-c', 'echo out; exit 3'])
    const closed = once(child, 'close')
    expect([await child.waitForExit(), child.exitCode]).toEqual([true, 3])
    await closed
  }
})

test("an exit listener's exception is an uncaught one, as under Node", async () => {
  const origin = await inHost(`
    process.on('uncaughtException', (_, origin) => console.log(JSON.stringify(origin)))
    sk.spawn('sh', ['-c', 'sleep .2 &']).on('exit', () => { throw new Error('mine') })`)
  expect(origin).toBe('uncaughtException')
})
