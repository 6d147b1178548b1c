// The tier that macOS gets, forced on Linux.

import node from 'node:child_process'
import { once } from 'node:events'
import { closeSync, openSync, readFileSync } from 'node:fs'
import { spawn } from 'spawnkeep'
import { beforeAll, expect, test, vi } from 'vitest'
import { refusing } from '../support/faults.ts'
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
} from '../support/index.ts'
import { TREES } from '../support/trees.mjs'

beforeAll(() => void vi.stubEnv('SPAWNKEEP_CONTAINMENT', 'process-group'))

function start(script, spec) {
  const cwd = scratch()
  reapAfterTest(cwd)
  return { cwd, handle: ownRuntime().spawn({ argv: bash(script), cwd, graceMs: 100, ...spec }) }
}

test('capabilities reports it', async () => {
  expect(await ownRuntime().capabilities()).toEqual({
    containment: 'process-group',
    platform: 'linux',
    survivesHostKill: true,
    canConfine: expect.any(Boolean),
    confine: expect.any(Object),
    confinement: expect.any(String),
  })
})

test.for([
  ...TREES,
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

test.for([
  ['only the marker in its environment', 'setsid sleep 25 >/dev/null 2>&1', 0],
  ["only the command's pipe", 'env -i setsid sleep 25', 0],
  ['no sign at all, which is the limit of this tier', 'env -i setsid sleep 25 >/dev/null 2>&1', 1],
])('a daemon that has %s', async ([, daemon, left]) => {
  const { cwd, handle } = start(`(${daemon} &); sleep 25`)
  await sleepersIn(cwd, 2)
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toHaveLength(left)
})

test.for(['sleep 25 >/dev/null 2>&1 &', '(setsid sleep 25 >/dev/null 2>&1 &)', '(env -i sleep 25 &)'])(
  'what a drop-in child leaves is found: %s',
  async (script) => {
    const cwd = scratch()
    reapAfterTest(cwd)
    const child = spawn('sh', ['-c', script], { cwd })
    await Promise.all([once(child, 'exit'), sleepersIn(cwd, 1)])
    expect(await child.waitForExit(AbortSignal.timeout(50))).toBe(false)
    child.terminate()
    expect([await child.waitForExit(), livingIn(cwd)]).toEqual([true, []])
  },
)

test('a stranger that has been handed the marker and the pipe is left alone', async () => {
  const [{ cwd, handle }, theirs] = [start('sleep 25; :'), scratch()]
  reapAfterTest(theirs)
  await sleepersIn(cwd, 1)
  const marker = /SPAWNKEEP_TREE_\w+/.exec(readFileSync(`/proc/${handle.pid}/environ`, 'utf8'))[0]
  const pipe = openSync(`/proc/${handle.pid}/fd/1`, 'w')
  const options = { cwd: theirs, env: { ...process.env, [marker]: '1' }, stdio: ['ignore', pipe, pipe] }
  // One is a service's worker, and the other an orphan in a session that is older than the tree.
  node.spawn('sleep', ['25'], { ...options, detached: true })
  node.spawnSync('sh', ['-c', 'sleep 25 &'], options)
  closeSync(pipe)
  await sleepersIn(theirs, 2)
  expect(await handle.processes()).toHaveLength(2)
  await handle[Symbol.asyncDispose]()
  expect([livingIn(cwd).length, livingIn(theirs).length]).toEqual([0, 2])
})

test('an orphan is found when something other than init has adopted it', async () => {
  const cwd = scratch()
  reapAfterTest(cwd)
  // The outer keeper is a subreaper, so it adopts the inner tree's orphans.
  const inner = `const { leftovers } = await sk.run({ argv: ['sh', '-c', '(setsid sleep 25 >/dev/null 2>&1 &)'], cwd: '${cwd}' })
    console.log(JSON.stringify(leftovers.length))`
  const script = `import sk from 'spawnkeep'; ${inner}`
  const found = await inHost(
    `sk.spawnSync(process.execPath, ['--input-type=module', '-e', ${JSON.stringify(script)}], {
      stdio: 'inherit', env: { ...process.env, SPAWNKEEP_CONTAINMENT: 'process-group' } })`,
    { env: { SPAWNKEEP_CONTAINMENT: 'subreaper' } },
  )
  expect(found).toBe(1)
})

test('where the kernel refuses a subreaper, commands run on this tier and capabilities says so', async () => {
  const script = `console.log(JSON.stringify(
    [(await sk.run({ argv: ['echo', 'hi'] })).stdout, String(sk.execSync('echo hi')), (await sk.capabilities()).containment]))`
  const result = await inHost(script, { ...refusing('subreaper'), env: { SPAWNKEEP_CONTAINMENT: '' } })
  expect(result).toEqual(['hi\n', 'hi\n', 'process-group'])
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
