// Runs every test, Rust's too, and ends with one line: `N passed, N failed`.

import { spawnSync } from 'node:child_process'
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { hasSshd } from '../__test__/support/sshd.mjs'
import { hosts, installHosts } from './hosts.mjs'

const total = { passed: 0, failed: 0, skipped: 0 }
const reports = mkdtempSync(join(tmpdir(), 'spawnkeep-reports-'))

/**
 * A step that fails without a failed test, as when it does not compile, counts as one failure.
 *
 * @param {{ status: number | null }} step
 * @param {number[]} counts
 */
function tally({ status }, [passed, failed, skipped]) {
  total.passed += passed
  total.failed += status === 0 ? failed : Math.max(failed, 1)
  total.skipped += skipped
}

function rust() {
  const step = spawnSync('cargo', ['test', '--locked', '--workspace', '--no-fail-fast', '--quiet'], {
    stdio: ['ignore', 'pipe', 'inherit'],
    encoding: 'utf8',
  })
  process.stdout.write(step.stdout ?? '')
  const results = [...(step.stdout ?? '').matchAll(/(\d+) passed; (\d+) failed; (\d+) ignored/g)]
  tally(
    step,
    [1, 2, 3].map((column) => results.reduce((sum, result) => sum + Number(result[column]), 0)),
  )
}

/**
 * @param {string} node
 * @param {string[]} args
 */
function vitest(node, args) {
  const report = join(reports, 'vitest.json')
  rmSync(report, { force: true })
  const options = ['--reporter=dot', '--reporter=json', `--outputFile=${report}`]
  const step = spawnSync(node, ['node_modules/vitest/vitest.mjs', 'run', ...options, ...args], {
    stdio: ['ignore', 'inherit', 'inherit'],
  })
  const counts = existsSync(report) ? JSON.parse(readFileSync(report, 'utf8')) : {}
  tally(step, [counts.numPassedTests ?? 0, counts.numFailedTests ?? 0, counts.numPendingTests ?? 0])
}

installHosts()
rust()
vitest(process.execPath, [])
// The core once more on each other version of Node.
for (const { name, path } of hosts().nodes) {
  if (path === process.execPath || name === `node${Number.parseInt(process.versions.node)}`) continue
  vitest(path, ['--project=main', '__test__/local.test.ts', 'containment.test.ts'])
}
rmSync(reports, { recursive: true })

if (!hasSshd && !process.env.CI) console.log('sshd is not installed, so the tests over ssh were skipped.')
if (total.skipped > 0)
  console.log(
    `${total.skipped} tests were skipped, as they need something that their run lacks, such as root.`,
  )
console.log(`${total.passed} passed, ${total.failed} failed`)
process.exitCode = total.failed === 0 ? 0 : 1
