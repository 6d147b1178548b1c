// Time limits, aborts and disposal hold while a start has stalled, and a stopped host loses nothing.

import { existsSync, readFileSync } from 'node:fs'
import { viaCommand } from 'spawnkeep/remote'
import { describe, expect, test } from 'vitest'
import { blockedProgram, under } from '../support/faults.ts'
import {
  bash,
  emptied,
  eventually,
  failureOf,
  inHost,
  isRoot,
  livingIn,
  ownRuntime,
  scratch,
  sleepersIn,
  startHost,
  stat,
  write,
} from '../support/index.ts'

/** A far side that is reached only once `open` has been called. */
function gatedRuntime() {
  const home = scratch()
  const argv = bash('while [ ! -e "$1/open" ] && [ $SECONDS -lt 40 ]; do sleep .01; done; exec sh', home)
  const transport = viaCommand(argv, { env: { XDG_CACHE_HOME: home }, leaseMs: 600_000 })
  return { runtime: ownRuntime({ transport }), open: () => write(home, 'open', '') }
}

const STALLS = {
  async 'an exec that blocks'() {
    const { file, unblock } = await blockedProgram()
    return { runtime: ownRuntime(), file, resume: unblock }
  },
  'a link that is still connecting'() {
    const { runtime, open } = gatedRuntime()
    return { runtime, file: 'touch', resume: open }
  },
}

describe.for(Object.entries(STALLS))('during %s', ([, stall]) => {
  test.for([
    ['a timeout', () => ({ timeoutMs: 50 }), { timedOut: true }],
    ['an idle timeout', () => ({ idleTimeoutMs: 50 }), { timedOut: true }],
    ['an abort', () => ({ signal: AbortSignal.timeout(50) }), { cancelled: true }],
  ])('%s ends the command, which never runs', async ([, limit, expected]) => {
    const [{ runtime, file, resume }, cwd] = [await stall(), scratch()]
    const result = await runtime.run({ argv: [file, 'ran'], cwd, graceMs: 600_000, ...limit() })
    expect(result).toMatchObject({ exitCode: null, signal: 'SIGTERM', ...expected })
    expect(livingIn(cwd)).toEqual([])
    await resume()
    await runtime.run({ argv: [file, 'later'], cwd })
    expect([existsSync(`${cwd}/ran`), existsSync(`${cwd}/later`)]).toEqual([false, true])
  })

  test('an abort cancels a terminal, and dispose ends what is left', async () => {
    const [{ runtime, file }, cwd] = [await stall(), scratch()]
    const spec = { argv: [file, 'ran'], cwd }
    const error = await failureOf(runtime.spawnTerminal({ ...spec, signal: AbortSignal.timeout(50) }))
    expect(error.name).toBe('TimeoutError')
    const handle = runtime.spawn(spec)
    await runtime.dispose()
    expect([(await handle.done).signal, await handle.waitForExit()]).toEqual(['SIGTERM', true])
    expect([livingIn(cwd), existsSync(`${cwd}/ran`)]).toEqual([[], false])
  })
})

test('a command whose exec is blocked has used nothing', async () => {
  const { file } = await blockedProgram()
  const handle = ownRuntime().spawn({ argv: [file, 'ran'], cwd: scratch() })
  expect(await handle.treeUsage()).toEqual({ cpuMs: 0, peakMemoryBytes: 0 })
})

test('a start that fails shows no usage and no process, whenever it is asked', async () => {
  const runtime = ownRuntime()
  // Only a few of these questions arrive between the failure and the child's exit. A start that takes
  // 5 ms may count as stalled, and its child is then rightly listed. So only quicker rounds count.
  for (let quickRounds = 0; quickRounds < 300;) {
    const began = performance.now()
    const handle = runtime.spawn({ argv: ['no-such-program'] })
    const ask = () => Promise.all([handle.treeUsage(), handle.processes()])
    const answers = await Promise.all(Array.from({ length: 20 }, ask))
    const isQuick = performance.now() - began < 5
    expect(answers.filter(([usage]) => usage.cpuMs > 0 || usage.peakMemoryBytes > 0)).toEqual([])
    if (!isQuick) continue
    expect(answers.flatMap(([, processes]) => processes)).toEqual([])
    quickRounds++
  }
})

test('a command that never reached its far side says so', async () => {
  const { runtime } = gatedRuntime()
  const [ended, late] = [{}, { timeoutMs: 1 }].map((spec) => runtime.spawn({ argv: ['true'], ...spec }))
  ended.terminate()
  expect([(await failureOf(ended.started)).code, (await failureOf(late.started)).code]).toEqual([
    'ECANCELED',
    'ETIMEDOUT',
  ])
})

test("the drop-in's timeout holds during an exec that blocks", async () => {
  const { file } = await blockedProgram()
  const result = await inHost(`
    const { error, signal } = sk.spawnSync('${file}', { timeout: 50 })
    sk.execFile('${file}', { timeout: 50 }, (later) => console.log(JSON.stringify([error.code, signal, later.signal, later.killed])))`)
  expect(result).toEqual(['ETIMEDOUT', 'SIGTERM', 'SIGTERM', true])
})

test('an exec that blocks is ended when the host is killed', async () => {
  const [{ file }, cwd] = [await blockedProgram(), scratch()]
  const host = startHost(`sk.spawn({ argv: ['${file}', 'ran'], cwd: '${cwd}' })`)
  await eventually(() => expect(livingIn(cwd)).toHaveLength(1))
  host.child.kill('SIGKILL')
  await emptied(cwd)
  expect(existsSync(`${cwd}/ran`)).toBe(false)
})

test('a timeout holds during a slow user lookup', async ({ skip }) => {
  skip(!isRoot(), 'replaces getent in a mount namespace of its own, so needs root')
  const cwd = scratch()
  const getent = write(scratch(), 'getent', `#!/bin/sh\ncd ${cwd}; sleep 40`, 0o755)
  const host = startHost(
    `const handle = sk.spawn({ argv: ['true'], user: 'only-in-ldap', graceMs: 600_000 })
    process.stdin.once('data', () => handle.terminate()).unref()
    const { timedOut } = await sk.run({ argv: ['true'], user: 'only-in-ldap', timeoutMs: 50, graceMs: 600_000 })
    console.log(timedOut)
    console.log(await handle.waitForExit())`,
    under('unshare', '--mount', 'sh', '-c', `mount --bind ${getent} /usr/bin/getent && exec "$@"`, 'sh'),
  )
  expect(await host.line()).toBe('true')
  await sleepersIn(cwd, 1)
  host.child.stdin.write('\n')
  expect([await host.line(), livingIn(cwd)]).toEqual(['true', []])
})

test('a host that is stopped and continued times out neither a busy command nor one that has finished', async () => {
  const cwd = scratch()
  // The commands wait for the host to be stopped, and the last one continues it.
  const whenStopped = 'until grep -q "State:.T" /proc/$1/status; do echo; sleep .01; done'
  const host = startHost(`
    const run = (script, spec) => sk.run({ argv: ['bash', '-c', script, 'bash', String(process.pid)], cwd: '${cwd}', ...spec })
    const results = await Promise.all([
      run(': >1; ${whenStopped}', { timeoutMs: 3000 }),
      run(': >2; ${whenStopped}; sleep 40 &', { timeoutMs: 3000, drainMs: 10 }),
      run(': >3; ${whenStopped}; for i in $(seq 33); do echo; sleep .1; done; kill -CONT $1; echo', { idleTimeoutMs: 2000 }),
    ])
    console.log(JSON.stringify(results.map(({ exitCode, timedOut }) => [exitCode, timedOut])))`)
  await eventually(() => expect([1, 2, 3].every((name) => existsSync(`${cwd}/${name}`))).toBe(true))
  host.child.kill('SIGSTOP')
  expect(JSON.parse(await host.line())).toEqual([1, 2, 3].map(() => [0, false]))
})

test('a signal sent before the start reaches the program, and not the launch', async () => {
  await using handle = ownRuntime().spawn({ argv: ['sleep', '20'] })
  handle.kill('SIGSTOP')
  await eventually(() => expect(stat(handle.pid).state).toBe('T'))
  expect(readFileSync(`/proc/${handle.pid}/comm`, 'utf8')).toBe('sleep\n')
})
