// What happens between the root's exit and the end of its output.

import { expect, test } from 'vitest'
import { bash, failureOf, livingIn, scratch, seen, write } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

/** It logs through a filter that is still printing when bash exits. */
const LATE = 'exec > >(while read line; do sleep 0.03; echo $line; done); seq 20'

const place = usePlace()

const run = (script, spec) => place.runtime.run({ argv: bash(script), ...spec })

test('ended says whether each stream was read to its own end', async () => {
  const ends = async (script, spec) => {
    const { stdout, stderr } = (await run(script, { drainMs: 20, ...spec })).output
    return [stdout.ended, stderr.ended]
  }
  const holder = 'exec 2>&-; sleep 2 &'
  expect(await ends('echo hi', { drainMs: 0 })).toEqual([true, true])
  expect(await ends('exec sleep 20', { timeoutMs: 50 })).toEqual([true, true])
  expect(await ends(holder)).toEqual([false, true])
  expect(await ends(holder, { mergeStderr: true })).toEqual([false, false])
  expect(await ends(holder, { leftovers: () => 'terminate', plain: true })).toEqual([false, true])
  expect(await ends('exec 2>&-; sleep .5 &', { leftovers: 'release' })).toEqual([false, true])
})

test('a kept stream has ended once its last writer has gone', async () => {
  const cwd = scratch()
  const argv = bash('(until [ -e go ] || ((SECONDS > 20)); do sleep .01; done; echo late) &')
  const handle = place.runtime.spawn({ argv, cwd, drainMs: 0, stdio: { stdout: { maxBytes: 99 } } })
  await handle.done
  expect(handle.collected.stdout.snapshot().ended).toBe(false)
  write(cwd, 'go', '')
  for await (const _ of handle.collected.stdout.follow());
  expect(handle.collected.stdout.snapshot()).toMatchObject({ text: 'late\n', ended: true })
})

test('drainIdleMs goes on reading while output comes', async () => {
  const { stdout, output } = await run(LATE, { drainIdleMs: 5000 })
  expect([stdout.trim().split('\n').length, output.stdout.ended]).toEqual([20, true])
})

test('drainIdleMs ends the drain at a silence, and drainMs ends it whatever comes', async () => {
  const cwd = scratch()
  const silent = await run('sleep 25 &', { cwd, drainIdleMs: 20, drainMs: 600_000 })
  const chatty = await run('timeout 25 yes &', { cwd, drainIdleMs: 600_000, drainMs: 50 })
  expect([silent.output.stdout.ended, chatty.output.stdout.ended, livingIn(cwd)]).toEqual([false, false, []])
})

test('a reader that holds the output back is no silence', async () => {
  const argv = bash('head -c 9M /dev/zero & sleep .1')
  const handle = place.runtime.spawn({ argv, drainIdleMs: 200, leftovers: 'terminate' })
  await handle.exited
  expect(await handle.waitForExit(AbortSignal.timeout(400))).toBe(false)
  let bytes = 0
  for await (const chunk of handle.stdout) bytes += chunk.length
  expect(bytes).toBe(9 << 20)
})

test('exited does not wait for the output, on a handle or on a terminal', async () => {
  const spec = { argv: bash("trap '' HUP; sleep 25 & exit 3"), drainIdleMs: 600_000, drainMs: 600_000 }
  for (const tree of [place.runtime.spawn(spec), await place.runtime.spawnTerminal(spec)]) {
    expect(await tree.exited).toEqual({ exitCode: 3, signal: null })
    await tree[Symbol.asyncDispose]()
  }
})

test('exited settles as done does for a command that never ran', async () => {
  expect((await failureOf(place.runtime.spawn({ argv: ['no-such-program'] }).exited)).code).toBe('ENOENT')
  const cancelled = place.runtime.spawn({ argv: ['true'], signal: AbortSignal.abort() })
  expect(await cancelled.exited).toEqual(await cancelled.done)
})

test('argv0 is the name that the program sees, and errors still name the program', async () => {
  const spec = { argv: ['bash', '-c', 'echo "$0"; exit 1'], argv0: 'an alias' }
  const handle = place.runtime.spawn({ ...spec, stdio: { stdout: { maxBytes: 99 } } })
  expect(await seen(handle.collected.stdout, '\n')).toBe('an alias\n')
  expect((await failureOf(place.runtime.run({ ...spec, check: true }))).message).toMatch(/^\W?bash/)
})
