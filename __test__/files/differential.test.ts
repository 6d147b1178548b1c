// Random operations give the results and the errors that `node:fs/promises` gives.

import { capabilities, createFiles } from 'spawnkeep'
import { describe, test } from 'vitest'
import { usePlace } from '../support/place.ts'
import { hasSshd } from '../support/sshd.mjs'
import { compareFiles } from './differential.ts'

const { confine: canEnforce } = await capabilities()

test('here', () => compareFiles(() => createFiles(), { seed: 32, numRuns: 40 }))

test.runIf(canEnforce.tmp)('confined', () =>
  compareFiles((cwd) => createFiles({ cwd, confine: { write: [cwd], tmp: 'private' } }), {
    seed: 33,
    numRuns: 20,
  }),
)

describe.runIf(hasSshd || process.env.CI)('over ssh', () => {
  const place = usePlace('ssh')
  test('on a far side', () => compareFiles(() => place.runtime.createFiles(), { seed: 34, numRuns: 15 }))
})
