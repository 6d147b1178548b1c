// The tier that macOS gets, forced on Linux.

import { beforeAll, expect, test, vi } from 'vitest'
import {
  bash,
  emptied,
  failureOf,
  inHost,
  livingIn,
  ownRuntime,
  reapAfterTest,
  scratch,
  sleepersIn,
  startHost,
} from './support/index.ts'
import { TREES } from './support/trees.mjs'

beforeAll(() => void vi.stubEnv('SPAWNKEEP_CONTAINMENT', 'process-group'))

/** A daemon that has lost both its session and its parent cannot be seen without a subreaper. */
const OUT_OF_SIGHT = ['a double fork', 'the root has exited', 'still forking']

function start(script, spec) {
  const cwd = scratch()
  reapAfterTest(cwd)
  return { cwd, handle: ownRuntime().spawn({ argv: bash(script), cwd, graceMs: 100, ...spec }) }
}

test('capabilities reports it', async () => {
  expect(await ownRuntime().capabilities()).toEqual({ containment: 'process-group', survivesHostKill: true })
})

test.for([
  ...TREES.filter(({ name }) => !OUT_OF_SIGHT.includes(name)),
  {
    name: 'a daemon that outlives TERM and its parent',
    script: "(trap '' TERM; exec setsid sleep 25) & wait",
    sleepers: 1,
  },
])('terminate leaves nothing: $name', async ({ script, sleepers }) => {
  const { cwd, handle } = start(script)
  await sleepersIn(cwd, sleepers)
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toEqual([])
})

test("an orphan in the root's session is still the tree's", async () => {
  const { cwd, handle } = start('sleep 25 &', { drainMs: 0 })
  await Promise.all([handle.done, sleepersIn(cwd, 1)])
  expect(await handle.processes()).toMatchObject([{ argv: ['sleep', '25'] }])
  process.kill(livingIn(cwd)[0].pid)
  expect(await handle.waitForExit()).toBe(true)
})

test('its limit: a double fork into a new session escapes', async () => {
  const { cwd, handle } = start('(setsid sleep 25 &); sleep 25')
  await sleepersIn(cwd, 2)
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toHaveLength(1)
})

test('a killed keeper has its tree swept, without a proof', async () => {
  const { cwd, handle } = start('setsid sleep 25 & read; kill -9 $PPID; sleep 25', {
    stdio: { stdin: 'pipe' },
  })
  await Promise.all([handle.started, sleepersIn(cwd, 1)])
  handle.stdin.end()
  expect((await failureOf(handle.waitForExit())).code).toBe('KEEPER_LOST')
  await emptied(cwd)
})

test('trees end with a killed host', async () => {
  const cwd = scratch()
  const host = startHost(`sk.spawn({ argv: ['bash', '-c', 'setsid sleep 40 & sleep 40'], cwd: '${cwd}' })`)
  await sleepersIn(cwd, 2)
  host.child.kill('SIGKILL')
  await emptied(cwd)
})

test("exec's timeout ends the descendants in sight", async () => {
  const cwd = scratch()
  await inHost(`sk.exec('setsid sleep 40 & sleep 40', { cwd: '${cwd}', timeout: 300 }, () => console.log(1))`)
  await emptied(cwd)
})
