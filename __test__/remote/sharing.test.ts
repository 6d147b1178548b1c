// On a slow link, no command waits behind another's bytes. Waiting is counted in bytes, and not in time.

import { once } from 'node:events'
import { viaCommand } from 'spawnkeep/remote'
import { expect, test } from 'vitest'
import { ownRuntime, repository, scratch } from '../support/index.ts'

const KIB = 1024
const over = (argv) => ownRuntime({ transport: viaCommand(argv, { env: { XDG_CACHE_HOME: scratch() } }) })
const thinLink = () => over([process.execPath, `${repository}__test__/fixtures/thin-link.cjs`, '1000000'])

async function flood(runtime) {
  const handle = runtime.spawn({ argv: ['cat', '/dev/zero'], timeoutMs: 25_000 })
  const state = { handle, bytes: 0 }
  await once(
    handle.stdout.on('data', (chunk) => (state.bytes += chunk.length)),
    'data',
  )
  return state
}

test("a command overtakes a flood of output, and the flood's own proof is not far behind", async () => {
  const runtime = thinLink()
  const neighbour = await flood(runtime)
  expect((await runtime.run({ argv: ['echo', 'hi'] })).stdout).toBe('hi\n')
  await neighbour.handle[Symbol.asyncDispose]()
  // Its credit is 4 MiB, all of which would otherwise come first.
  expect(neighbour.bytes).toBeLessThan(3000 * KIB)
})

test('a command and a termination overtake a flood of input', async () => {
  const runtime = thinLink()
  await runtime.run({ argv: ['true'] })
  const spec = {
    argv: ['cat'],
    stdio: { stdin: { data: Buffer.alloc(8192 * KIB) }, stdout: { maxBytes: 0 } },
  }
  const readers = [0, 1, 2, 3].map(() => runtime.spawn({ ...spec, timeoutMs: 25_000 }))
  await runtime.run({ argv: ['true'] })
  await Promise.all(readers.map((reader) => reader[Symbol.asyncDispose]()))
  // Each has 1 MiB on its way.
  const taken = readers.reduce((sum, { collected }) => sum + collected.stdout.snapshot().totalBytes, 0)
  expect(taken).toBeLessThan(3000 * KIB)
})

test('a second flood gets its share at once', async () => {
  const runtime = thinLink()
  const [first, second] = [await flood(runtime), await flood(runtime)]
  const before = first.bytes
  while (second.bytes < 300 * KIB) await once(second.handle.stdout, 'data')
  expect((first.bytes - before) / second.bytes).toSatisfy((ratio) => ratio > 0.3 && ratio < 2)
})

test('a limit that passes while the link connects is named rightly', async () => {
  const runtime = over(['sh', '-c', 'sleep 20'])
  const limits = [{ idleTimeoutMs: 20 }, { timeoutMs: 20, idleTimeoutMs: 9000 }]
  const results = await Promise.all(limits.map((limit) => runtime.run({ argv: ['true'], ...limit })))
  expect(results.map(({ endedBy }) => endedBy)).toEqual(['idle', 'timeout'])
})
