import { expect, test } from 'vitest'
import { actor, actorsIn, isWine, survivorsIn } from '../support/actors.ts'
import { failureOf, scratch } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const MIB = 2 ** 20
/** Longer than a test may take, so a test that waits for it fails. */
const FOREVER = 600_000

/** Runs until this process has used this much processor time. */
const burn = (ms) => `for (let used; (used = process.cpuUsage()), used.user + used.system < ${ms * 1000}; );`
const hold = (mib) => `globalThis.held = Buffer.alloc(${mib * MIB}, 1);`

const place = usePlace()

// Wine keeps no accounts for a job.
const withAccounts = test.skipIf(isWine)
const start = (script, spec) => {
  const cwd = scratch()
  return { cwd, handle: place.runtime.spawn({ argv: actor(script), cwd, graceMs: FOREVER, ...spec }) }
}

withAccounts('treeUsage counts a descendant while it lives, and after it has been killed', async () => {
  const worker = `${hold(190)} ${burn(550)} await idle()`
  const { cwd, handle } = start(`start('${worker}'); await idle()`, { graceMs: 0 })
  await actorsIn(cwd, 2)
  const soFar = await handle.treeUsage()
  await handle[Symbol.asyncDispose]()
  const final = await handle.treeUsage()
  for (const { cpuMs, peakMemoryBytes } of [soFar, final]) {
    expect(cpuMs).toBeGreaterThanOrEqual(550)
    expect(peakMemoryBytes / MIB).toSatisfy((mib) => mib >= 190 && mib < 300)
  }
  expect(final.cpuMs).toBeGreaterThanOrEqual(soFar.cpuMs)
  expect(handle.usage.maxRssBytes).toBeLessThan(190 * MIB)
  expect(await handle.treeUsage()).toEqual(final)
})

withAccounts("run's result counts an orphan", async () => {
  const argv = actor(`daemon('${burn(400)} await idle()', { stdio: 'ignore' }); await company(1)`)
  const { treeUsage, endedBy } = await place.runtime.run({ argv, cwd: scratch() })
  expect([treeUsage.cpuMs >= 400, endedBy]).toEqual([true, 'exit'])
})

test('a command that never ran has used nothing', async () => {
  const handle = place.runtime.spawn({ argv: ['no-such-program'] })
  expect(await handle.treeUsage()).toEqual({ cpuMs: 0, peakMemoryBytes: 0 })
})

const many = (count, script) =>
  `onStop(() => {}); for (let n = 0; n < ${count}; n++) daemon('${script} await idle()'); await idle()`
test.for([
  ['memory', { memoryBytes: 400 * MIB }, many(4, hold(100))],
  ['cpu', { cpuMs: 1200 }, many(4, burn(500))],
  ['processes', { processes: 3 }, many(3, '')],
])('a tree that passes its %s limit is killed without a grace', async ([limit, treeLimits, script], t) => {
  t.skip(isWine && limit !== 'processes')
  const { cwd, handle } = start(script, { treeLimits })
  expect([await handle.done, await handle.waitForExit()]).toEqual([
    { exitCode: null, signal: 'SIGKILL' },
    true,
  ])
  expect([handle.endedBy, handle.timedOut, survivorsIn(cwd)]).toEqual([limit, false, []])
  const usage = await handle.treeUsage()
  if (limit === 'memory') expect(usage.peakMemoryBytes).toBeGreaterThan(treeLimits.memoryBytes)
  if (limit === 'cpu') expect(usage.cpuMs).toBeGreaterThan(treeLimits.cpuMs)
})

test('a tree within its limits is left alone', async () => {
  const treeLimits = { memoryBytes: 1024 * MIB, cpuMs: 20_000, processes: 2 }
  const argv = actor(`start('${hold(50)} await sleep(300)').on('exit', () => print('done'))`)
  expect(await place.runtime.run({ argv, treeLimits })).toMatchObject({ stdout: 'done', endedBy: 'exit' })
})

test('a terminal has limits too', async () => {
  const cwd = scratch()
  const spec = { argv: actor(many(2, '')), cwd, treeLimits: { processes: 2 }, collect: { maxBytes: 99 } }
  const terminal = await place.runtime.spawnTerminal(spec)
  await terminal.waitForExit()
  expect([terminal.endedBy, survivorsIn(cwd)]).toEqual(['processes', []])
  expect((await terminal.treeUsage()).cpuMs > 0).toBe(!isWine)
})

test('confine works exactly where capabilities() says that it does', async () => {
  const { canConfine } = await place.runtime.capabilities()
  const running = place.runtime.run({ argv: actor("print('ran')"), confine: { write: [] } })
  if (canConfine) expect((await running).stdout).toBe('ran')
  else
    expect(await failureOf(running)).toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringMatching(/^confine/),
    })
})
