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
tally.cargoTest(['--workspace'])
tally.vitest([process.execPath], [])
// The core once more on each other version of Node.
for (const { name, path } of hosts().nodes) {
  if (path === process.execPath || name === `node${Number.parseInt(process.versions.node)}`) continue
  tally.vitest([path], ['--project=main', '__test__/conformance/local.test.ts', 'containment.test.ts'])
}

if (process.platform === 'linux' && !hasSshd && !process.env.CI)
  console.log('sshd is not installed, so the tests over ssh were skipped.')
tally.finish()
