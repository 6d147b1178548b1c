// What every runtime does, wherever it is. Each far side is this machine, so its system is the judge.
//
// The suites in this folder run on Linux, macOS and Windows. Those in `linux/` need signals, sessions, /proc
// or a subreaper.

import { afterAll, beforeAll, describe } from 'vitest'
import { containment } from '../support/actors.ts'
import { causes } from './causes.ts'
import { ending } from './ending.ts'
import { forwarding } from './forwarding.ts'
import { jobs } from './jobs.ts'
import { limits } from './limits.ts'
import { confinement } from './linux/confinement.ts'
import { drain } from './linux/drain.ts'
import { ending as linuxEnding } from './linux/ending.ts'
import { harness as linuxHarness } from './linux/harness.ts'
import { limits as linuxLimits } from './linux/limits.ts'
import { named } from './linux/named.ts'
import { output as linuxOutput } from './linux/output.ts'
import { sharedConfinement } from './linux/shared-confinement.ts'
import { starting as linuxStarting } from './linux/starting.ts'
import { terminals as linuxTerminals } from './linux/terminals.ts'
import { output } from './output.ts'
import { readiness } from './readiness.ts'
import { screens } from './screens.ts'
import { scripts } from './scripts.ts'
import { settings } from './settings.ts'
import { starting } from './starting.ts'
import { streams } from './streams.ts'
import { terminals } from './terminals.ts'
import { text } from './text.ts'
import { waking } from './waking.ts'

const EVERYWHERE = [
  starting,
  settings,
  ending,
  causes,
  output,
  streams,
  text,
  scripts,
  readiness,
  terminals,
  screens,
  jobs,
  waking,
  limits,
  forwarding,
]
const ON_LINUX = [
  linuxStarting,
  linuxEnding,
  linuxOutput,
  drain,
  linuxTerminals,
  linuxHarness,
  linuxLimits,
  confinement,
  sharedConfinement,
  named,
]

/** `create(options)` makes a runtime. */
export function conformance(create) {
  const place = { create, runtime: undefined }
  beforeAll(() => void (place.runtime = create({})))
  afterAll(() => place.runtime.dispose())
  for (const suite of containment === 'subreaper' ? [...EVERYWHERE, ...ON_LINUX] : EVERYWHERE)
    describe(`${suite.name}`, () => suite(place))
}
