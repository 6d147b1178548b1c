// What every runtime does, wherever it is. Each far side is this machine, so its system is the judge.
//
// The suites in this folder run on Linux, macOS and Windows. Those in `linux/` need signals, sessions or /proc.

import { afterAll, beforeAll, describe } from 'vitest'
import { ending } from './ending.ts'
import { jobs } from './jobs.ts'
import { ending as linuxEnding } from './linux/ending.ts'
import { output as linuxOutput } from './linux/output.ts'
import { starting as linuxStarting } from './linux/starting.ts'
import { terminals as linuxTerminals } from './linux/terminals.ts'
import { output } from './output.ts'
import { starting } from './starting.ts'
import { terminals } from './terminals.ts'

const EVERYWHERE = [starting, ending, output, terminals, jobs]
const ON_LINUX = [linuxStarting, linuxEnding, linuxOutput, linuxTerminals]

/** `create(options)` makes a runtime. */
export function conformance(create) {
  const place = { create, runtime: undefined }
  beforeAll(() => void (place.runtime = create({})))
  afterAll(() => place.runtime.dispose())
  for (const suite of process.platform === 'linux' ? [...EVERYWHERE, ...ON_LINUX] : EVERYWHERE)
    describe(`${suite.name}`, () => suite(place))
}
