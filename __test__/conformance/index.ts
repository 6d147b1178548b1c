// What every runtime does, wherever it is. Each far side is this machine, so /proc is the judge.

import { afterAll, beforeAll, describe } from 'vitest'
import { ending } from './ending.ts'
import { jobs } from './jobs.ts'
import { output } from './output.ts'
import { starting } from './starting.ts'
import { terminals } from './terminals.ts'

/** `create(options)` makes a runtime. */
export function conformance(create) {
  const place = { create, runtime: undefined }
  beforeAll(() => void (place.runtime = create({})))
  afterAll(() => place.runtime.dispose())
  for (const suite of [starting, ending, output, terminals, jobs])
    describe(`${suite.name}`, () => suite(place))
}
