// One set of scenarios under both modules: the same events, in the same order, with the same errors.

import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { inHost, nodes, repository } from '../support/index.ts'

const scenarios = readFileSync(`${repository}__test__/fixtures/scenarios.mjs`, 'utf8')

// It runs every scenario three times, which is slow on Windows.
test.for(nodes)('on $name', { timeout: 180_000 }, async ({ path }) => {
  const under = (module, flags) => inHost(scenarios, { path, flags, args: [module], prelude: '' })
  const expected = await under('node:child_process')
  expect(Object.keys(expected).length).toBeGreaterThan(30)
  expect(await under('spawnkeep')).toEqual(expected)
  expect(await under('node:child_process', ['--import', 'spawnkeep/register'])).toEqual(expected)
})
