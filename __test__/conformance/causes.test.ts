// What ended a tree, and who decides about its leftovers.

import { expect, test } from 'vitest'
import { actor, dismissAfterTest, livingActors, survivorsIn } from '../support/actors.ts'
import { scratch } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const LEAVES_ONE = actor("daemon('await idle()', { stdio: 'ignore' }); await company(1)")

const place = usePlace()

test.for([
  ['timeout', { timeoutMs: 50 }],
  ['idle', { idleTimeoutMs: 50 }],
  ['abort', { signal: AbortSignal.abort() }],
  ['exit', { argv: actor('process.exit(5)') }],
  ['exit', { argv: LEAVES_ONE }],
])('endedBy is %s', async ([endedBy, spec]) => {
  const result = await place.runtime.run({ argv: actor('await idle()'), cwd: scratch(), ...spec })
  expect(result).toMatchObject({ endedBy, timedOut: endedBy === 'timeout' || endedBy === 'idle' })
})

test('endedBy is unset while the root runs, and keeps the first cause', async () => {
  const controller = new AbortController()
  const handle = place.runtime.spawn({ argv: actor('await sleep(40_000)'), signal: controller.signal })
  await handle.started
  expect(handle.endedBy).toBeUndefined()
  handle.terminate()
  controller.abort()
  await handle.waitForExit()
  expect(handle.endedBy).toBe('terminate')
})

test.for([
  ['terminate', () => 'terminate', 0],
  ['a throw', () => expect.unreachable(), 0],
  ['nonsense', () => 'spare', 0],
  ['keep', () => 'keep', 1],
  ['release', () => 'release', 1],
])('a leftovers function decides: %s', async ([policy, choose, spared]) => {
  const [cwd, runtime, calls] = [scratch(), place.create({}), []]
  dismissAfterTest(cwd)
  const leftovers = (processes) => {
    calls.push({ given: processes.map(({ pid }) => pid), alive: livingActors(cwd) })
    return choose()
  }
  const result = await runtime.run({ argv: LEAVES_ONE, cwd, leftovers })
  expect([result.endedBy, calls.map(({ given }) => given), livingActors(cwd).length]).toEqual([
    'exit',
    [calls[0].alive],
    spared,
  ])
  await runtime.dispose()
  expect(survivorsIn(cwd)).toHaveLength(policy === 'release' ? 1 : 0)
})

test('a leftovers function is not called when there are none', async () => {
  let calls = 0
  const result = await place.runtime.run({ argv: actor(''), leftovers: () => (calls++, 'keep') })
  expect([result.exitCode, result.endedBy, calls]).toEqual([0, 'exit', 0])
})
