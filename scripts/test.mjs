// Runs every test, Rust's too, and ends with one line: `N passed, N failed`.

import { hasSshd } from '../__test__/support/sshd.mjs'
import { installHarness } from './harness.mjs'
import { hosts, installHosts } from './hosts.mjs'
import { Tally } from './tally.mjs'

const tally = new Tally()

installHosts()
try {
  installHarness()
} catch (error) {
  console.log(`The tests against deepseek-harness 0.2 are skipped, or fail under CI: ${error}`)
}
// The core runs once more on each other version of Node. Those runs mostly wait, so the Rust tests compile meanwhile.
const others = hosts().nodes.filter(
  ({ name, path }) => path !== process.execPath && name !== `node${Number.parseInt(process.versions.node)}`,
)
const core = ['--project=main', '--maxWorkers=1', '__test__/conformance/local.test.ts', 'containment.test.ts']
const onOthers = Promise.all(others.map(({ path }) => tally.vitestMeanwhile([path], core)))
tally.cargoTest(['--workspace'])
await onOthers
tally.vitest([process.execPath], [])

if (process.platform === 'linux' && !hasSshd && !process.env.CI)
  console.log('sshd is not installed, so the tests over ssh were skipped.')
tally.finish()
