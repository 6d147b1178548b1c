// The nursery and its pool, and what happens when the machine runs short.

import { readdirSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { refusing } from '../support/faults.ts'
import {
  bash,
  childrenOf,
  emptied,
  eventually,
  failureOf,
  inHost,
  isAlive,
  isRoot,
  livingIn,
  ownRuntime,
  reapAfterTest,
  scratch,
  seen,
  sleepersIn,
  stage,
  startHost,
  stat,
} from '../support/index.ts'

async function startTree(runtime) {
  const cwd = scratch()
  reapAfterTest(cwd)
  const handle = runtime.spawn({ argv: bash('setsid sleep 40 & sleep 40'), cwd })
  await sleepersIn(cwd, 2)
  const keeper = stat(handle.pid).ppid
  return { cwd, handle, keeper, nursery: stat(keeper).ppid }
}

/** Runs a host under another program, such as `prlimit`. */
const under = (path, ...flags) => ({ path, flags: [...flags, `${stage}/node`] })

test('a local pid can be read at once', async () => {
  await using handle = ownRuntime().spawn({ argv: ['sleep', '20'] })
  expect(stat(stat(handle.pid).ppid).name).toBe('spawnkeep-keep')
})

test('the executable is static', async () => {
  const { keeper } = await startTree(ownRuntime())
  expect(readFileSync(`/proc/${keeper}/maps`, 'utf8')).not.toMatch(/\.so\b/)
})

test("one dead keeper does not disturb another's tree", async () => {
  const runtime = ownRuntime()
  const [victim, bystander] = [await startTree(runtime), await startTree(runtime)]
  process.kill(victim.keeper, 'SIGKILL')
  expect(await victim.handle.waitForExit()).toBe(true)
  expect(livingIn(victim.cwd)).toEqual([])
  expect(livingIn(bystander.cwd).length).toBeGreaterThanOrEqual(2)
})

test('when the nursery is killed, trees are still kept and the next command works', async () => {
  const runtime = ownRuntime()
  const { cwd, handle, nursery } = await startTree(runtime)
  process.kill(nursery, 'SIGKILL')
  await eventually(() => expect(stat(nursery)).toBeUndefined())
  expect((await runtime.run({ argv: ['true'] })).exitCode).toBe(0)
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toEqual([])
})

test('when nursery and keeper are both killed, what can be seen is killed and no proof is claimed', async () => {
  const { cwd, handle, keeper, nursery } = await startTree(ownRuntime())
  process.kill(nursery, 'SIGKILL')
  await eventually(() => expect(stat(nursery)).toBeUndefined())
  process.kill(keeper, 'SIGKILL')
  expect(await failureOf(handle.waitForExit())).toMatchObject({
    code: 'KEEPER_LOST',
    message: expect.stringContaining('nothing can prove'),
  })
  await emptied(cwd)
})

test('a stopped nursery is resumed when it is needed', async () => {
  const runtime = ownRuntime()
  const { nursery } = await startTree(runtime)
  process.kill(nursery, 'SIGSTOP')
  await eventually(() => expect(stat(nursery).state).toBe('T'))
  const results = await Promise.all([1, 2, 3].map(() => runtime.run({ argv: ['true'] })))
  expect(results.map(({ exitCode }) => exitCode)).toEqual([0, 0, 0])
})

test('the pool shrinks, a killed idle keeper is passed over, and dispose leaves nothing', async () => {
  const runtime = ownRuntime()
  const { handle, nursery } = await startTree(runtime)
  await Promise.all(Array.from({ length: 40 }, () => runtime.run({ argv: ['sleep', '.05'] })))
  await handle[Symbol.asyncDispose]()
  await eventually(() => expect(childrenOf(nursery)).toHaveLength(1))
  process.kill(childrenOf(nursery)[0].pid, 'SIGKILL')
  await eventually(() => expect(readdirSync(`/proc/${nursery}/fd`)).toHaveLength(5))
  expect((await runtime.run({ argv: ['true'] })).exitCode).toBe(0)
  const keepers = childrenOf(nursery)
  await runtime.dispose()
  expect([stat(nursery), ...keepers.filter(({ pid }) => isAlive(pid))]).toEqual([undefined])
})

test('failures and bad input leave no descriptor, process or file behind', async () => {
  const TMPDIR = scratch()
  const [before, after] = await inHost(
    `
    import { readdirSync, readFileSync } from 'node:fs'
    const census = () => [readdirSync('/proc/self/fd').length, readFileSync('/proc/thread-self/children', 'utf8')]
    const round = async () => {
      const runtime = sk.createRuntime()
      const spill = { maxBytes: 99 }
      for (const spec of [{ argv: ['nope'] }, { argv: [] }, { argv: ['true'], cwd: '/nope' }, { argv: ['true'], user: 'nope' }, { argv: ['seq', '999'] }]) {
        await runtime.run({ ...spec, input: 'x', maxBytes: 1, spill }).catch(() => {})
        await runtime.spawnTerminal(spec).catch(() => {})
      }
      await runtime.dispose()
      return census()
    }
    console.log(JSON.stringify([await round(), (await round(), await round())]))`,
    { env: { TMPDIR } },
  )
  expect([after, after[1], readdirSync(TMPDIR)]).toEqual([before, '', []])
})

test('out of descriptors at any step: a clear error, and the next command works', async () => {
  const codes = await inHost(
    `
    import { closeSync, openSync } from 'node:fs'
    const held = [], codes = new Set()
    try { for (;;) held.push(openSync('/dev/null')) } catch {}
    while (held.length > 0 && !codes.has(0)) {
      codes.add(await sk.run({ argv: ['cat'], input: 'x' }).then(({ exitCode }) => exitCode, ({ code }) => code))
      closeSync(held.pop())
    }
    console.log(JSON.stringify([...codes]))`,
    under('prlimit', '--nofile=100'),
  )
  expect(codes).toEqual(['EMFILE', 0])
})

test('out of processes: a clear error, and the next command works', async ({ skip }) => {
  skip(!isRoot(), 'needs a user of its own, so root')
  const result = await inHost(
    `
    await sk.run({ argv: ['true'] })
    const handles = Array.from({ length: 40 }, () => sk.spawn({ argv: ['sleep', '20'] }))
    const codes = new Set(await Promise.all(handles.map(({ started }) => started.then(() => 'started', ({ code }) => code))))
    await Promise.all(handles.map((handle) => handle[Symbol.asyncDispose]()))
    console.log(JSON.stringify([[...codes].sort(), (await sk.run({ argv: ['echo', 'ok'] })).stdout]))`,
    under('prlimit', '--nproc=40', 'setpriv', '--reuid=54321', '--regid=54321', '--clear-groups'),
  )
  expect(result).toEqual([['EAGAIN', 'started'], 'ok\n'])
})

test('a full spill disk costs the spill, not the command', async ({ skip }) => {
  skip(!isRoot(), 'mounts a small disk in a namespace of its own, so needs root')
  const TMPDIR = scratch()
  const result = await inHost(
    `
    const spill = async (count) => {
      const { exitCode, stdout, output } = await sk.run({ argv: ['seq', count], maxBytes: 7, headBytes: 0, spill: { maxBytes: 1e9 } })
      return [exitCode, stdout.slice(-7), 'spillPath' in output.stdout]
    }
    console.log(JSON.stringify([await spill('900000'), await spill('100000')]))`,
    {
      ...under(
        'unshare',
        '--mount',
        'sh',
        '-c',
        'mount -t tmpfs -o size=1m none "$TMPDIR" && exec "$@"',
        'sh',
      ),
      env: { TMPDIR },
    },
  )
  expect(result).toEqual([
    [0, '900000\n', false],
    [0, '100000\n', true],
  ])
})

test("another pid namespace's /proc is refused", async ({ skip }) => {
  skip(!isRoot(), 'makes a pid namespace, so needs root')
  const error = await inHost(
    "await sk.run({ argv: ['true'] }).catch(({ code, message }) => console.log(JSON.stringify({ code, message })))",
    under('unshare', '--pid', '--fork', '--kill-child'),
  )
  expect(error).toEqual({ code: 'UNSUPPORTED', message: expect.stringContaining('pid namespace') })
})

test('process.exit in the middle of many spawns leaves nothing', async () => {
  const cwd = scratch()
  const host = startHost(`for (let i = 0; i < 300; i++) sk.spawn({ argv: ['sleep', '40'], cwd: '${cwd}' })
    console.log((await import('node:fs')).readFileSync('/proc/thread-self/children', 'utf8')); process.exit(3)`)
  const nursery = Number(await host.line())
  expect((await host.ended).code).toBe(3)
  await eventually(() => expect(isAlive(nursery)).toBe(false))
  expect(livingIn(cwd)).toEqual([])
})

test('where kcmp is refused, a slow posix_spawn does not count its parent twice', async () => {
  // The child opens a FIFO before its exec, and shares its parent's memory until that has a writer.
  const script = `import os
held = b'x' * (100 << 20)
os.mkfifo('gate'); os.system('(sleep .5; : >gate) &')
os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 5, 'gate', os.O_RDONLY, 0)])`
  const spec = {
    argv: ['/usr/bin/python3', '-c', script],
    treeLimits: { memoryBytes: 160 << 20 },
    timeoutMs: 20_000,
  }
  const host = `const { endedBy, exitCode } = await sk.run(${JSON.stringify(spec)}); console.log(JSON.stringify([endedBy, exitCode]))`
  expect(await inHost(host, refusing('kcmp'))).toEqual(['exit', 0])
})

test('after a TERM that reached only the keeper, the members still get one before the KILL', async () => {
  const argv = bash("trap 'exit 3' TERM; echo up; sleep 20 & wait")
  const handle = ownRuntime().spawn({ argv, graceMs: 2000, stdio: { stdout: { maxBytes: 9 } } })
  await seen(handle.collected.stdout, 'up')
  process.kill(stat(handle.pid).ppid, 'SIGTERM')
  // The keeper has taken the signal by the time that it answers.
  await handle.processes()
  handle.terminate()
  expect(await handle.done).toEqual({ exitCode: 3, signal: null })
})
