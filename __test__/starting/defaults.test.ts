// A spec's restrictions add to those of its runtime, and nothing passes for restrictions that is none.

import { existsSync } from 'node:fs'
import { run } from 'spawnkeep'
import { expect, test } from 'vitest'
import { folderWith } from '../support/confinement.ts'
import { bash, failureOf, ownRuntime } from '../support/index.ts'

test('limits are merged key by key, and undefined drops one on purpose', async () => {
  const runtime = ownRuntime({
    defaults: { limits: { openFiles: 99, fileBytes: 1024 }, treeLimits: { processes: 4 } },
  })
  const limitsWith = async (limits) =>
    (await runtime.run({ argv: bash('echo $(ulimit -n) $(ulimit -f)'), limits })).stdout
  expect(await limitsWith({ openFiles: 50 })).toBe('50 1\n')
  expect(await limitsWith({ fileBytes: undefined })).toBe('99 unlimited\n')
  const many = bash('for i in {1..9}; do sleep 20 & done; wait')
  expect((await runtime.run({ argv: many, treeLimits: { memoryBytes: 2 ** 30 } })).endedBy).toBe('processes')
})

test('rules are merged, and their lists joined, for a command, a session and a shared confinement', async () => {
  const cwd = folderWith({ 'in/a': 'A', 'in/b': 'B', 'in/c': 'C' })
  const runtime = ownRuntime({ defaults: { cwd, confine: { write: ['in'], hide: ['in/a'] } } })
  const [script, confine] = ['cat in/a in/b in/c; touch out', { hide: ['in/b'], network: 'deny' }]
  const session = await runtime.createShellSession({ confine })
  const results = [
    await runtime.run({ argv: bash(script), confine }),
    await runtime.run({ argv: bash(script), confine: await runtime.createConfinement(confine) }),
    await session.run(script),
  ]
  expect([results.map(({ stdout }) => stdout), existsSync(`${cwd}/out`)]).toEqual([['C', 'C', 'C'], false])
})

test('rules cannot be added to a default that is a shared confinement', async () => {
  const runtime = ownRuntime({ defaults: { confine: await ownRuntime().createConfinement({ write: [] }) } })
  for (const attempt of [
    runtime.run({ argv: ['true'], confine: { network: 'deny' } }),
    runtime.createConfinement({ tmp: 'private' }),
  ])
    expect(await failureOf(attempt)).toMatchObject({
      code: 'ERR_INVALID_ARG_VALUE',
      message: expect.stringContaining('shared'),
    })
})

test.for([/x/, new Date(), new Error('no policy'), new URL('file:///work'), new WeakMap()])(
  '%o does not pass for restrictions',
  async (value) => {
    for (const key of ['limits', 'treeLimits', 'confine'])
      expect((await failureOf(run({ argv: ['true'], [key]: value }))).code).toBe('ERR_INVALID_ARG_TYPE')
  },
)

test('a missing program is not taken for one that has passed a tiny memory limit', async () => {
  for (let round = 0; round < 40; round++)
    expect(
      (await failureOf(run({ argv: ['no-such-program'], treeLimits: { memoryBytes: 4096 } }))).code,
    ).toBe('ENOENT')
})

test("a spec's cwd, dropEnv and contents take nothing from the default's", async () => {
  const cwd = folderWith({ '.env': 'secret', 'src/a': 'a', 'src/b': 'b' })
  const confine = { hide: ['.env'], contents: { [`${cwd}/src/a`]: 'A' } }
  const runtime = ownRuntime({ defaults: { cwd, confine, dropEnv: ['HOME'] } })
  const argv = bash('cat ../.env a b; printenv HOME PATH')
  const own = { argv, cwd: `${cwd}/src`, dropEnv: ['PATH'] }
  expect((await runtime.run(own)).stdout).toBe('Ab')
  expect((await runtime.run({ ...own, confine: { contents: { b: 'B' } } })).stdout).toBe('AB')
})
