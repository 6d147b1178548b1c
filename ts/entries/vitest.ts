// `spawnkeep/vitest`: a setup file that fails a test file which leaves a process behind.

import { createRequire } from 'node:module'
import * as vitest from 'vitest'
import { register, whyUncontained } from '../child-process/index.ts'
import { observers, type ObservedCommand } from '../command/observers.ts'
import { messageOf } from '../protocol/errors.ts'
import { installedVersion, requirePeer } from '../support/peers.ts'
import { settlesWithin } from '../support/timers.ts'

requirePeer('spawnkeep/vitest', 'vitest', installedVersion(createRequire(import.meta.url), 'vitest'), '3.0.0')

/** A process that exits this soon after the last hook was on its way out, and is no leak. */
const SETTLE_MS = 300

/** How long the check may take: a leak's whole grace, however long the file's own hooks may be. */
const CHECK_TIMEOUT_MS = 120_000

const OUTSIDE = 'outside any test'

/** This file's commands whose trees may be alive, and who started each. */
const origins = new Map<ObservedCommand, string>()
const runningTests = new Set<string>()

function observe(command: ObservedCommand): void {
  origins.set(
    command,
    runningTests.size === 0
      ? OUTSIDE
      : `by the test ${[...runningTests].map((name) => `"${name}"`).join(' or ')}`,
  )
  void command.closed.then(() => origins.delete(command))
}

/** Ends one tree, and returns a line for each of its processes if that was a leak. */
async function end(command: ObservedCommand, origin: string): Promise<string[]> {
  const suspect = (): boolean => command.referenced && !command.terminating && !command.proof.given
  if (suspect()) await settlesWithin(command.closed, SETTLE_MS)
  const lines = suspect() ? await describeTree(command) : []
  if (command.released) return []
  command.terminate()
  await command.waitForExit().catch((error: Error & { code?: string }) => {
    if (error.code === 'SURVIVORS') lines.push(error.message)
  })
  return lines.map((line) => `  ${line}\n    started ${origin}`)
}

async function describeTree(command: ObservedCommand): Promise<string[]> {
  try {
    return (await command.processes()).map(({ pid, argv }) => `pid ${pid}: ${argv.join(' ')}`)
  } catch (error) {
    return [`${command.argv.join(' ')} (its processes cannot be listed: ${messageOf(error)})`]
  }
}

async function check(): Promise<void> {
  const ends = [...origins]
    .filter(([{ released, proof }]) => !released && !proof.given)
    .map(([command, origin]) => end(command, origin))
  const lines = (await Promise.all(ends)).flat()
  const count = lines.length === 1 ? '1 process' : `${lines.length} processes`
  const obstacle = whyUncontained()
  const message = [
    ...(lines.length > 0 ? [`This test file leaked ${count}, which spawnkeep has ended:`, ...lines] : []),
    ...(obstacle
      ? [`spawnkeep cannot see this file's child processes, so it cannot check for leaks: ${obstacle}`]
      : []),
  ].join('\n')
  if (message === '') return
  if (process.env.SPAWNKEEP_LEAKS === 'warn') return console.warn(message)
  throw Object.assign(new Error(message), { name: 'ProcessLeakError', stack: '' })
}

register()
// Without isolation, the previous file's observer is still there.
observers.set('vitest', observe)

vitest.beforeEach(({ task, onTestFinished }) => {
  const names = [task.name]
  for (let { suite } = task; suite; suite = suite.suite) names.unshift(suite.name)
  const name = names.join(' > ')
  runningTests.add(name)
  onTestFinished(() => void runningTests.delete(name))
})

// `aroundAll`, from Vitest 4.1 on, encloses the file's hooks in whatever order they run, and also
// when one throws. Before it, the first `afterAll` to be registered is the last to run.
if ('aroundAll' in vitest) vitest.aroundAll((runFile) => runFile().finally(check), CHECK_TIMEOUT_MS)
else (vitest as { afterAll: typeof import('vitest').afterAll }).afterAll(check, CHECK_TIMEOUT_MS)
