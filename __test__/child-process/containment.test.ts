import node from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import spawnkeep, { ChildProcess, exec, execSync, spawn, spawnSync } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import {
  bun,
  emptied,
  eventually,
  failureOf,
  inHost,
  livingIn,
  nodes,
  reapAfterTest,
  scratch,
  sleepersIn,
  startHost,
  stat,
  write,
} from '../support/index.ts'

const STUBBORN = "trap '' TERM; setsid sleep 40 & sleep 40"
const shell = (script, options) => spawn('bash', ['-c', script], options)

test('every public name of the module is there', () => {
  expect(Object.keys(spawnkeep)).toEqual(
    expect.arrayContaining(Object.keys(node).filter((name) => !name.startsWith('_'))),
  )
})

test("a child's parent is a keeper, and plain child_process is left alone", async () => {
  const byHand = new ChildProcess()
  byHand.spawn({ file: 'sleep', args: ['sleep', '20'], stdio: 'ignore' })
  const children = [spawn('sleep', ['20']), byHand, node.spawn('sleep', ['20'])]
  expect(children.map(({ pid }) => stat(stat(pid).ppid).name === 'spawnkeep-keep')).toEqual([
    true,
    true,
    false,
  ])
  expect(children.every((child) => child instanceof ChildProcess && child instanceof node.ChildProcess)).toBe(
    true,
  )
  await Promise.all(children.map((child) => (child.kill(), once(child, 'exit'))))
})

test("a child stays in the host's group, and its keeper does not", async () => {
  for (let round = 0; round < 3; round++) {
    spawnSync('true')
    const child = spawn('sleep', ['20'])
    const host = stat(process.pid)
    await eventually(() => expect(stat(stat(child.pid).ppid).session).not.toBe(host.session))
    expect(stat(child.pid).group).toBe(host.group)
    child.terminate()
    await child.waitForExit()
  }
})

test.for([0, 200])("a KILL of the host's group %i ms after a spawn leaves nothing", async (ms) => {
  const cwd = scratch()
  reapAfterTest(cwd)
  const host = startHost(
    `const child = sk.spawn('sh', ['-c', 'setsid sh -c "echo; exec sleep 40" & sleep 40'], { cwd: '${cwd}' })
    child.stdout.once('data', () => setTimeout(() => process.kill(-process.pid, 'SIGKILL'), ${ms}))`,
    { detached: true },
  )
  expect((await host.ended).signal).toBe('SIGKILL')
  await emptied(cwd)
})

test('a child has done, processes, terminate and waitForExit', async () => {
  const cwd = scratch()
  const child = shell(STUBBORN, { cwd, graceMs: 20 })
  await sleepersIn(cwd, 2)
  expect((await child.processes()).map(({ pid }) => pid).toSorted()).toEqual(
    livingIn(cwd)
      .map(({ pid }) => pid)
      .toSorted(),
  )
  child.terminate()
  expect([await child.waitForExit(), livingIn(cwd), await child.done]).toEqual([
    true,
    [],
    { exitCode: null, signal: 'SIGKILL' },
  ])
  expect(() => spawn('true', { graceMs: -1 })).toThrow(/graceMs/)
})

test('a failed start rejects done, and stays an uncaught error for those who ignore both', async () => {
  const child = spawn('no-such-program')
  expect(await failureOf(child.done)).toMatchObject({ code: 'ENOENT', syscall: 'spawn no-such-program' })
  expect(await child.waitForExit()).toBe(true)
  expect(await startHost("sk.spawn('no-such-program')").ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('ENOENT'),
  })
})

describe.for([
  ['timeout', 'setsid sleep 40 & sleep 40', { timeout: 200 }],
  ['timeout, with TERM ignored', STUBBORN, { timeout: 200, graceMs: 20 }],
  ['timeout, after the child has exited', 'setsid sleep 40 &', { timeout: 200 }],
  [
    'maxBuffer, with TERM ignored',
    "trap '' TERM; setsid sleep 40 & echo 123456; sleep 40",
    { maxBuffer: 3, graceMs: 20 },
  ],
  ['maxBuffer, after the child has exited', '(sleep .1; echo 123456; sleep 40) &', { maxBuffer: 3 }],
])('%s ends the whole tree', ([, script, options]) => {
  test('in exec', async () => {
    const cwd = scratch()
    const began = Date.now()
    const { error, child } = await new Promise((resolve) => {
      const started = exec(script, { cwd, ...options }, (failure) =>
        resolve({ error: failure, child: started }),
      )
    })
    expect(child.pid).toBeGreaterThan(0)
    if (options.maxBuffer) expect(error).toMatchObject({ code: 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' })
    // The command sleeps for much longer, so only the timeout can have ended it, and not before its time.
    else expect(Date.now() - began).toBeGreaterThanOrEqual(options.timeout - 50)
    expect([await child.waitForExit(), livingIn(cwd)]).toEqual([true, []])
  })

  test('in execSync, before it returns', () => {
    const cwd = scratch()
    expect(() => execSync(script, { cwd, ...options })).toThrow(options.timeout ? 'ETIMEDOUT' : 'ENOBUFS')
    expect(livingIn(cwd)).toEqual([])
  })
})

test.for([STUBBORN, 'setsid sleep 40 & sleep 40 &'])(
  "spawn's signal and timeout end the whole tree: %s",
  async (script) => {
    const [cwd, controller] = [scratch(), new AbortController()]
    const children = [{ signal: controller.signal }, { timeout: 300 }].map((options) =>
      shell(script, { cwd, graceMs: 20, ...options }).on('error', () => {}),
    )
    expect(children.map(({ pid }) => pid > 0)).toEqual([true, true])
    await sleepersIn(cwd, 2)
    controller.abort()
    await Promise.all(children.map((child) => child.waitForExit()))
    expect(livingIn(cwd)).toEqual([])
  },
)

test.for([
  ['dies of the signal', 'setsid sleep 40 & wait', 'SIGUSR1'],
  ['exits after a TERM', "trap 'exit 0' TERM; setsid sleep 40 & wait", 'SIGTERM'],
])('what a child leaves is terminated when it %s', async ([, script, signal]) => {
  const cwd = scratch()
  const child = shell(script, { cwd })
  await sleepersIn(cwd, 1)
  child.kill(signal)
  await child.waitForExit()
  expect(livingIn(cwd)).toEqual([])
})

test('kill does not escalate, and a child that exits by itself keeps its leftovers', async () => {
  const cwd = scratch()
  const deaf = shell(STUBBORN, { cwd, graceMs: 1 })
  const polite = shell("trap 'exit 0' USR1; sleep 40 & wait", { cwd, stdio: 'ignore' })
  await sleepersIn(cwd, 3)
  deaf.kill()
  polite.kill('SIGUSR1')
  expect(await polite.done).toEqual({ exitCode: 0, signal: null })
  expect(
    await Promise.all([deaf, polite].map((child) => child.waitForExit(AbortSignal.timeout(200)))),
  ).toEqual([false, false])
  for (const child of [deaf, polite]) child.terminate()
  await emptied(cwd)
})

test('a child that kills its keeper is seen to die of KILL', async () => {
  const child = shell('read; kill -9 $PPID; sleep 40')
  child.stdin.end()
  expect(await once(child, 'close')).toEqual([null, 'SIGKILL'])
  expect((await failureOf(child.done)).code).toBe('KEEPER_LOST')
  expect(spawnSync('bash', ['-c', 'read; kill -9 $PPID; sleep 40']).signal).toBe('SIGKILL')
})

test.for([
  ['plain', 'start()', false],
  ['only detached', 'start({ detached: true })', false],
  ['only unreferenced', 'start().unref()', false],
  ['referenced again', 'const child = start({ detached: true }); child.unref(); child.ref()', false],
  ['left by a Sync call', "sk.execSync('sleep 40 >/dev/null 2>&1 &', { cwd })", false],
  ['detached and unreferenced', 'start({ detached: true }).unref()', true],
  ['released', 'await start().release()', true],
])('when the host exits, a child that is %s', async ([, script, survives]) => {
  const cwd = scratch()
  reapAfterTest(cwd)
  const host = startHost(`
    const cwd = '${cwd}'
    const started = []
    const start = (options) => started[started.length] = sk.spawn('bash', ['-c', 'for i in $(seq 4000); do [ -e go ] && : >alive && exit; sleep .01; done'], { cwd, stdio: 'ignore', ...options })
    const bystander = sk.spawn('sleep', ['41'], { cwd })
    ${script}
    process.exit(bystander.pid > 0 && started.every(({ pid }) => pid > 0) ? 0 : 1)`)
  expect(await host.ended).toMatchObject({ code: 0, stderr: '' })
  if (!survives) return emptied(cwd)
  await eventually(() =>
    expect(livingIn(cwd).filter(({ ppid }) => stat(ppid)?.name === 'spawnkeep-keep')).toHaveLength(1),
  )
  write(cwd, 'go', '')
  await eventually(() => expect(existsSync(`${cwd}/alive`)).toBe(true))
})

test.for(nodes)('on $name, children are contained, also in a worker, without a warning', async ({ path }) => {
  const host = startHost(
    `
    import { Worker, isMainThread } from 'node:worker_threads'
    sk.exec('cat /proc/$PPID/comm', (_, name) => {
      console.log((name + sk.execSync('cat /proc/$PPID/comm')).trim())
      if (isMainThread) new Worker(new URL(import.meta.url))
    })`,
    { path, flags: ['--pending-deprecation'] },
  )
  expect(await host.ended).toMatchObject({ stdout: 'spawnkeep-keep\n'.repeat(4), stderr: '' })
})

test.for([
  ...(bun ? [['on Bun without the addon', { path: bun, env: { SPAWNKEEP_ADDON: '/no/such.node' } }]] : []),
  ['without the addon', { env: { SPAWNKEEP_ADDON: '/no/such.node' } }],
  [
    'on Windows',
    {
      flags: [
        '--import',
        "data:text/javascript,Object.defineProperty(process, 'platform', { value: 'win32' })",
      ],
    },
  ],
  ['on an unknown Node', { flags: ['--import', 'data:text/javascript,delete process.binding'] }],
])('%s, the functions work, with one warning', async ([, options]) => {
  const { stdout, stderr } = await startHost(
    `
    import 'spawnkeep/register'
    const child = sk.spawn('/bin/sleep', ['20'])
    child.terminate()
    console.log(String(sk.execFileSync('/bin/echo', ['hi'])), (await child.done).signal, await child.waitForExit().catch(({ code }) => code))`,
    options,
  ).ended
  expect(stdout).toBe('hi\n SIGTERM UNSUPPORTED\n')
  expect(stderr.match(/not contained/g)).toHaveLength(1)
})

test("Node's permission model is not bypassed", async () => {
  const flags = ['--permission', '--allow-fs-read=*', '--allow-addons']
  const codes = await inHost(
    `
    const code = (work) => Promise.resolve().then(work).catch(({ code }) => code)
    console.log(JSON.stringify([await code(() => sk.run({ argv: ['true'] })), await code(() => sk.spawn('true')), await code(() => sk.execSync('true'))]))`,
    { path: nodes.at(-1).path, flags },
  )
  expect(codes).toEqual(Array(3).fill('ERR_ACCESS_DENIED'))
})
