// Builds, runs the tests, Rust's too, and ends with one line: `N passed, N failed`.
//
//   node scripts/test.mjs [--release] [--slow | --all]
//
// `--release` tests the release build, in place of one that compiles sooner. `--slow` runs only what is
// otherwise left out: the slow tests, and the repeats on other Nodes, transports and users.

import { parseArgs } from 'node:util'
import { hasSshd } from '../__test__/support/sshd.mjs'
import { installHarness } from './harness.mjs'
import { hosts, installHosts } from './hosts.mjs'
import { Tally } from './tally.mjs'

const { values } = parseArgs({
  options: { release: { type: 'boolean' }, slow: { type: 'boolean' }, all: { type: 'boolean' } },
})
const tally = new Tally()
const node = process.execPath

async function quickTests() {
  try {
    installHarness()
  } catch (error) {
    console.log(`The tests against deepseek-harness 0.2 are skipped, or fail under CI: ${error}`)
  }
  // Vitest often waits, so the Rust tests compile meanwhile.
  const vitest = tally.vitestMeanwhile([node], ['--project=main', '--project=sh'])
  tally.cargoTest(['--workspace'])
  await vitest
}

function slowTests() {
  tally.vitest([node], ['--project=!main', '--project=!sh'])
  for (const { name, path } of hosts().nodes) {
    if (path !== node && name !== `node${Number.parseInt(process.versions.node)}`)
      tally.vitest([path], ['--project=main', '__test__/conformance/', 'containment.test.ts'])
  }
}

// The other runtimes download while the addon builds.
const installed = installHosts()
const isBuilt = tally.step([node, 'scripts/build.mjs', ...(values.release ? [] : ['--quick'])])
await installed
if (isBuilt && !values.slow) await quickTests()
if (isBuilt && (values.slow || values.all) && process.platform === 'linux') slowTests()

if (process.platform === 'linux' && !hasSshd && !process.env.CI)
  console.log('sshd is not installed, so the tests over ssh were skipped.')
tally.finish()
