import { expect, test } from 'vitest'
import { bash, failureOf, livingIn, scratch, seen, sleepersIn } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'
import { TREES } from '../../support/trees.mjs'

/** Longer than a test may take, so a test that waits for it fails. */
const FOREVER = 600_000

const place = usePlace()

const start = (script, spec) => {
  const cwd = scratch()
  return { cwd, handle: place.runtime.spawn({ argv: bash(script), cwd, ...spec }) }
}
const collect = { stdio: { stdout: { maxBytes: 1000 } } }

test.for(TREES)('terminate leaves nothing: $name', async ({ script, sleepers }) => {
  const { cwd, handle } = start(script, { graceMs: 100 })
  await sleepersIn(cwd, sleepers)
  handle.terminate()
  handle.terminate()
  expect(await handle.waitForExit()).toBe(true)
  expect(livingIn(cwd)).toEqual([])
})

test('TERM reaches new sessions and stopped jobs, so the grace is not waited out', async () => {
  const { cwd, handle } = start(
    'setsid sleep 40 & set -m; sleep 40 & read; kill -STOP $!; echo stopped; sleep 40',
    {
      graceMs: FOREVER,
      stdio: { ...collect.stdio, stdin: 'pipe' },
    },
  )
  await sleepersIn(cwd, 2)
  handle.stdin.end()
  await sleepersIn(cwd, 3)
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toEqual([])
})

test('a process that keeps forking and exiting is caught', async () => {
  const hopper =
    'use POSIX; $SIG{TERM}="IGNORE"; $|=1; print "up\\n"; my $end=time+20; while(time<$end){ exit if fork; setsid }'
  const cwd = scratch()
  const handle = place.runtime.spawn({
    argv: ['perl', '-e', hopper],
    cwd,
    graceMs: 50,
    drainMs: FOREVER,
    ...collect,
  })
  await seen(handle.collected.stdout, 'up')
  const began = performance.now()
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toEqual([])
  expect(performance.now() - began, 'it ended by itself').toBeLessThan(15_000)
})

test('kill signals the root alone, or the tree', async () => {
  const { cwd, handle } = start('setsid sleep 20 & exec sleep 20', { drainMs: 0 })
  await sleepersIn(cwd, 2)
  handle.kill('SIGUSR1')
  expect((await handle.done).signal).toBe('SIGUSR1')
  expect(livingIn(cwd)).toHaveLength(1)
  handle.kill('SIGKILL', { tree: true })
  expect(await handle.waitForExit()).toBe(true)
  expect(livingIn(cwd)).toEqual([])
})

test('kill $PPID and kill 0 reach nothing of the host', async () => {
  const result = await place.runtime.run({
    argv: bash("trap '' TERM; kill $PPID; kill -HUP $PPID; kill 0; echo fine"),
  })
  expect(result).toMatchObject({ exitCode: 0, stdout: 'fine\n' })
})

test('a command that kills its keeper loses its tree, with proof', async () => {
  const { cwd, handle } = start(
    "trap '' TERM; setsid sleep 25 & (setsid sleep 25 &); kill -9 $PPID; sleep 25",
  )
  expect((await failureOf(handle.done)).code).toBe('KEEPER_LOST')
  expect(await handle.waitForExit()).toBe(true)
  expect(livingIn(cwd)).toEqual([])
})

test('a command that keeps stopping its keeper is ended all the same', async () => {
  const { cwd, handle } = start(
    "trap '' TERM; setsid sleep 25 & while [ $SECONDS -lt 25 ]; do kill -STOP $PPID; done",
    { graceMs: 50 },
  )
  await sleepersIn(cwd, 1)
  const began = performance.now()
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toEqual([])
  expect(performance.now() - began, 'it ended by itself').toBeLessThan(20_000)
})

test('a late terminate does not reach the next command of a keeper', async () => {
  for (let round = 0; round < 30; round++) {
    const first = place.runtime.spawn({ argv: ['true'] })
    await first.done
    const second = place.runtime.run({ argv: ['sleep', '.005'] })
    first.terminate()
    first.kill('SIGKILL', { tree: true })
    expect((await second).exitCode).toBe(0)
  }
})
