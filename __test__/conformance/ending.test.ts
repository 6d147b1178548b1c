import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import {
  actor,
  ACTOR_TREES,
  actorsIn,
  deserted,
  dismissAfterTest,
  livingActors,
  START_MS,
  survivorsIn,
} from '../support/actors.ts'
import { eventually, scratch, write } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

const start = (script, spec) => {
  const cwd = scratch()
  return { cwd, handle: place.runtime.spawn({ argv: actor(script), cwd, ...spec }) }
}
const LEAVES_ONE = "daemon('await idle()'); await company(1); print('hi\\n')"

test.for(ACTOR_TREES)('terminate leaves nothing: $name', async ({ script, actors, skip = false }, t) => {
  t.skip(skip)
  const { cwd, handle } = start(script, { graceMs: 100 })
  await actorsIn(cwd, actors)
  handle.terminate()
  handle.terminate()
  expect(await handle.waitForExit()).toBe(true)
  expect(survivorsIn(cwd)).toEqual([])
})

test('the request reaches descendants, so the grace is not waited out', async () => {
  const child = "onStop(() => (fs.writeFileSync('asked', ''), process.exit())); await idle()"
  const { cwd, handle } = start(
    `onStop(() => {}); signIn(); start(${JSON.stringify(child)}, { windowsHide: true, stdio: 'ignore' })`,
    { graceMs: 600_000 },
  )
  await actorsIn(cwd, 2)
  await handle[Symbol.asyncDispose]()
  expect([survivorsIn(cwd), existsSync(`${cwd}/asked`)]).toEqual([[], true])
})

test('output and cleanup during the grace are kept', async () => {
  const { cwd, handle } = start(
    "onStop(async () => (await sleep(100), print('bye\\n'), process.exit(3))); await idle()",
    { graceMs: 20_000 },
  )
  await actorsIn(cwd, 1)
  handle.terminate()
  expect(await handle.done).toEqual({ exitCode: 3, signal: null })
  expect(await text(handle.stdout)).toBe('bye\n')
})

test('KILL comes after the grace, and not before', async () => {
  const { cwd, handle } = start('onStop(() => {}); await idle()', { graceMs: 300 })
  await actorsIn(cwd, 1)
  const began = performance.now()
  handle.terminate()
  expect((await handle.done).signal).toBe('SIGKILL')
  expect(performance.now() - began).toBeGreaterThanOrEqual(300)
})

test('the root, its output and its tree end separately', async () => {
  const { cwd, handle } = start(LEAVES_ONE, { drainMs: 50, stdio: { stdout: { maxBytes: 1000 } } })
  expect((await handle.done).exitCode).toBe(0)
  expect(await handle.waitForExit(AbortSignal.timeout(20))).toBe(false)
  expect(await handle.processes()).toEqual([
    { pid: livingActors(cwd)[0], ppid: expect.any(Number), argv: actor('await idle()') },
  ])
  expect(place.runtime.list()).toContain(handle)
  await handle[Symbol.asyncDispose]()
  expect([await handle.processes(), place.runtime.list().includes(handle)]).toEqual([[], false])
})

test('processes lists parents first, and a command that leaves nothing has no leftovers', async () => {
  const { cwd, handle } = start("start('await idle()'); await idle()")
  await actorsIn(cwd, 2)
  expect(await handle.processes()).toMatchObject([{ pid: handle.pid }, { ppid: handle.pid }])
  await handle[Symbol.asyncDispose]()
  expect((await place.runtime.run({ argv: actor('') })).leftovers).toEqual([])
})

test('run gives the output after the drain, and lists and ends the leftover', async () => {
  const cwd = scratch()
  const result = await place.runtime.run({ argv: actor(LEAVES_ONE), cwd })
  expect(result).toMatchObject({
    exitCode: 0,
    stdout: 'hi\n',
    timedOut: false,
    cancelled: false,
    leftovers: [{ argv: actor('await idle()') }],
  })
  expect(survivorsIn(cwd)).toEqual([])
})

test('a deadline holds against a daemon that has the pipe', async () => {
  const cwd = scratch()
  const result = await place.runtime.run({
    argv: actor("print('so far\\n'); daemon('await idle()'); await idle()"),
    cwd,
    timeoutMs: START_MS,
  })
  expect(result).toMatchObject({ timedOut: true, signal: 'SIGTERM', stdout: 'so far\n' })
  expect(survivorsIn(cwd)).toEqual([])
})

test('the idle timeout counts silence, not running time', async () => {
  const idleTimeoutMs = START_MS / 2
  const result = await place.runtime.run({
    argv: actor(
      `for (let i = 1; i <= 8; i++) warn(i + '\\n'), await sleep(${idleTimeoutMs / 6}); await sleep(40_000)`,
    ),
    idleTimeoutMs,
  })
  expect([result.timedOut, result.stderr.at(-2)]).toEqual([true, '8'])
})

test('a stalled reader is not the command being idle', async () => {
  const idleTimeoutMs = START_MS / 2
  const { handle } = start('flood(1e12)', { idleTimeoutMs })
  await once(handle.stdout, 'readable')
  expect(await handle.waitForExit(AbortSignal.timeout(idleTimeoutMs + 500))).toBe(false)
  await handle[Symbol.asyncDispose]()
  expect(handle.timedOut).toBe(false)
})

test('an abort terminates, and run resolves with the output so far', async () => {
  const controller = new AbortController()
  const result = await place.runtime.run({
    argv: actor("print('up\\n'); await sleep(40_000)"),
    signal: controller.signal,
    onOutput: () => controller.abort(),
  })
  expect(result).toMatchObject({ cancelled: true, timedOut: false, stdout: 'up\n' })
})

test('kill ends the root alone, or the tree', async () => {
  const { cwd, handle } = start("daemon('await idle()'); await idle()", { drainMs: 0 })
  await actorsIn(cwd, 2)
  handle.kill('SIGTERM')
  expect(await handle.done).toEqual({ exitCode: null, signal: 'SIGTERM' })
  expect(livingActors(cwd)).toHaveLength(1)
  handle.kill('SIGKILL', { tree: true })
  expect(await handle.waitForExit()).toBe(true)
  expect(survivorsIn(cwd)).toEqual([])
})

test('dispose ends kept trees and spares released ones, which can still write', async () => {
  const runtime = place.create({})
  const [kept, freed] = [scratch(), scratch()]
  dismissAfterTest(freed)
  const leaving = (name) =>
    actor(
      'daemon(args[0])',
      `signIn(); await cue('go'); flood(300_000); warn('log'); fs.writeFileSync('${name}', '')`,
    )
  await runtime.run({ argv: leaving('alive'), cwd: kept, drainMs: 0, leftovers: 'keep' })
  await runtime.run({ argv: leaving('alive1'), cwd: freed, drainMs: 0, leftovers: 'release' })
  await runtime.spawn({ argv: leaving('alive2'), cwd: freed }).release()
  expect(runtime.list()).toHaveLength(1)
  await actorsIn(kept, 1)
  await runtime.dispose()
  expect(survivorsIn(kept)).toEqual([])
  write(freed, 'go', '')
  await eventually(() =>
    expect([existsSync(`${freed}/alive1`), existsSync(`${freed}/alive2`)]).toEqual([true, true]),
  )
  await deserted(freed)
  expect(() => runtime.spawn({ argv: ['true'] })).toThrow(expect.objectContaining({ code: 'DISPOSED' }))
})
