import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import {
  bash,
  emptied,
  eventually,
  failureOf,
  livingIn,
  reapAfterTest,
  scratch,
  seen,
  sleepersIn,
  write,
} from '../support/index.ts'
import { TREES } from '../support/trees.mjs'

/** Longer than a test may take, so a test that waits for it fails. */
const FOREVER = 600_000

export function ending(place) {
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

  test('output and cleanup during the grace are kept', async () => {
    const { cwd, handle } = start("trap 'sleep .1 && echo bye; exit 3' TERM; sleep 20 & wait")
    await sleepersIn(cwd, 1)
    handle.terminate()
    expect(await handle.done).toEqual({ exitCode: 3, signal: null })
    expect(await text(handle.stdout)).toBe('bye\n')
  })

  test('KILL comes after the grace, and not before', async () => {
    const { cwd, handle } = start("trap '' TERM; sleep 20", { graceMs: 300 })
    await sleepersIn(cwd, 1)
    const began = performance.now()
    handle.terminate()
    expect((await handle.done).signal).toBe('SIGKILL')
    expect(performance.now() - began).toBeGreaterThanOrEqual(300)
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

  test('the root, its output and its tree end separately', async () => {
    const { cwd, handle } = start('sleep 20 & echo hi', { drainMs: 50, ...collect })
    expect((await handle.done).exitCode).toBe(0)
    await sleepersIn(cwd, 1)
    expect(await handle.waitForExit(AbortSignal.timeout(20))).toBe(false)
    expect(await handle.processes()).toEqual([
      { pid: livingIn(cwd)[0].pid, ppid: expect.any(Number), argv: ['sleep', '20'] },
    ])
    expect(place.runtime.list()).toContain(handle)
    await handle[Symbol.asyncDispose]()
    expect([await handle.processes(), place.runtime.list().includes(handle)]).toEqual([[], false])
  })

  test('run gives the output after the drain, and lists and ends the leftover', async () => {
    const cwd = scratch()
    const result = await place.runtime.run({ argv: bash('sleep 40 & echo hi'), cwd })
    expect(result).toMatchObject({
      exitCode: 0,
      stdout: 'hi\n',
      timedOut: false,
      cancelled: false,
      leftovers: [{ argv: ['sleep', '40'] }],
    })
    expect(livingIn(cwd)).toEqual([])
  })

  test('a deadline holds against a daemon that has the pipe', async () => {
    const cwd = scratch()
    const result = await place.runtime.run({
      argv: bash('echo so far; setsid sleep 40 & wait'),
      cwd,
      timeoutMs: 500,
    })
    expect(result).toMatchObject({ timedOut: true, signal: 'SIGTERM', stdout: 'so far\n' })
    expect(livingIn(cwd)).toEqual([])
  })

  test('the idle timeout counts silence, not running time', async () => {
    const result = await place.runtime.run({
      argv: bash('for i in $(seq 8); do echo $i >&2; sleep .1; done; sleep 40'),
      idleTimeoutMs: 600,
    })
    expect([result.timedOut, result.stderr.at(-2)]).toEqual([true, '8'])
  })

  test('a stalled reader is not the command being idle', async () => {
    const { handle } = start('yes', { idleTimeoutMs: 300 })
    await once(handle.stdout, 'readable')
    expect(await handle.waitForExit(AbortSignal.timeout(700))).toBe(false)
    await handle[Symbol.asyncDispose]()
    expect(handle.timedOut).toBe(false)
  })

  test('an abort terminates, and run resolves with the output so far', async () => {
    const controller = new AbortController()
    const result = await place.runtime.run({
      argv: bash('echo up; sleep 40'),
      signal: controller.signal,
      onOutput: () => controller.abort(),
    })
    expect(result).toMatchObject({ cancelled: true, timedOut: false, stdout: 'up\n' })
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

  test('dispose ends kept trees and spares released ones, which can still write', async () => {
    const runtime = place.create({})
    const [kept, freed] = [scratch(), scratch()]
    reapAfterTest(freed)
    const script =
      '(for i in $(seq 2000); do [ -e go ] && break; sleep .01; done; head -c 300000 /dev/zero && echo log >&2 && : >alive$1) &'
    await runtime.run({ argv: bash(script), cwd: kept, drainMs: 0, leftovers: 'keep' })
    await runtime.run({ argv: bash(script, '1'), cwd: freed, drainMs: 0, leftovers: 'release' })
    await runtime.spawn({ argv: bash(script, '2'), cwd: freed }).release()
    expect(runtime.list()).toHaveLength(1)
    await runtime.dispose()
    expect(livingIn(kept)).toEqual([])
    write(freed, 'go', '')
    await eventually(() =>
      expect([existsSync(`${freed}/alive1`), existsSync(`${freed}/alive2`)]).toEqual([true, true]),
    )
    await emptied(freed)
    expect(() => runtime.spawn({ argv: ['true'] })).toThrow(expect.objectContaining({ code: 'DISPOSED' }))
  })
}
