// However the host ends, its trees end; and it ends by itself when its work is done.

import { existsSync, readdirSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import {
  bash,
  emptied,
  eventually,
  everyHost,
  inHost,
  isAlive,
  livingIn,
  nodes,
  reapAfterTest,
  scratch,
  sleepersIn,
  startHost,
  write,
} from '../support/index.ts'
import { TREES } from '../support/trees.mjs'

const SLEEPERS = TREES.reduce((sum, { sleepers }) => sum + sleepers, 0)
const startAll = (cwd) =>
  `for (const { script } of ${JSON.stringify(TREES)}) sk.spawn({ argv: ['bash', '-c', script], cwd: '${cwd}', graceMs: 100 })`
// The staged Node is the one that any user can run.
const hosts = (list) => (process.env.SPAWNKEEP_TEST_UNPRIVILEGED ? [{ name: 'node', path: undefined }] : list)

describe.for(hosts(everyHost))('on $name', ({ path }) => {
  test.for([
    ['is SIGKILLed', "process.kill(process.pid, 'SIGKILL')"],
    ['aborts', 'process.abort()'],
    ['calls process.exit', 'process.exit(0)'],
  ])('every tree ends when the host %s', async ([, ending]) => {
    const cwd = scratch()
    const host = startHost(`${startAll(cwd)}; process.stdin.once('data', () => ${ending})`, { path })
    await sleepersIn(cwd, SLEEPERS)
    host.child.stdin.write('\n')
    await host.ended
    await emptied(cwd)
  })

  test('a script exits by itself, and takes kept leftovers and unreferenced commands with it', async () => {
    const cwd = scratch()
    const result = await inHost(
      `
      sk.spawn({ argv: ['sleep', '40'], cwd: '${cwd}' }).unref()
      const handle = sk.spawn({ argv: ['bash', '-c', 'sleep 40 & sleep .1'], cwd: '${cwd}', drainMs: 10 })
      console.log(JSON.stringify(await handle.done))`,
      { path },
    )
    expect(result).toEqual({ exitCode: 0, signal: null })
    await emptied(cwd)
  })

  test('pipes, collectors, stdin and terminals work, with import and require sharing one instance', async () => {
    const result = await inHost(
      `
      import { createRequire } from 'node:module'
      import { text } from 'node:stream/consumers'
      const handle = sk.spawn({ argv: ['bash', '-c', 'cat; head -c 5000000 /dev/zero'], stdio: { stdin: 'pipe' } })
      handle.stdin.end('in')
      const terminal = await sk.spawnTerminal({ argv: ['bash', '-c', 'read x; printf %020000d $x'] })
      await terminal.write('7\\n')
      console.log(JSON.stringify([
        (await text(handle.stdout)).length,
        (await text(terminal.output)).length,
        (await sk.run({ argv: ['echo', 'hi'] })).stdout,
        createRequire(import.meta.url)('spawnkeep').run === sk.run,
      ]))`,
      { path },
    )
    expect(result).toEqual([5_000_002, 20_003, 'hi\n', true])
  })
})

test.for(hosts(nodes))('every tree ends with its worker thread, and no other: $name', async ({ path }) => {
  const [cwd, mine] = [scratch(), scratch()]
  const host = startHost(
    `
    import { Worker, isMainThread } from 'node:worker_threads'
    if (isMainThread) {
      sk.spawn({ argv: ['sleep', '40'], cwd: '${mine}' })
      const worker = new Worker(new URL(import.meta.url))
      process.stdin.once('data', async () => console.log(await worker.terminate()))
    } else {
      ${startAll(cwd)}
      sk.spawn({ argv: ['timeout', '30', 'yes'], cwd: '${cwd}' }).stdout.resume()
    }`,
    { path },
  )
  await sleepersIn(cwd, SLEEPERS)
  host.child.stdin.write('\n')
  await host.line()
  await emptied(cwd)
  expect([livingIn(mine).length, isAlive(host.child.pid)]).toEqual([1, true])
})

test("a KILL of the host's whole group leaves nothing, and cleanup handlers can still print", async () => {
  const [cwd, TMPDIR] = [scratch(), scratch()]
  const host = startHost(
    `
    const { output } = await sk.run({ argv: ['seq', '999'], maxBytes: 9, spill: { maxBytes: 1e6 } })
    sk.spawn({ argv: ${JSON.stringify(bash("trap 'seq 99999 && : >cleaned' TERM; setsid sleep 40 & wait"))}, cwd: '${cwd}' })
    console.log(output.stdout.spillPath)`,
    { detached: true, env: { TMPDIR } },
  )
  expect(existsSync(await host.line())).toBe(true)
  await sleepersIn(cwd, 1)
  process.kill(-host.child.pid, 'SIGKILL')
  await emptied(cwd)
  expect(existsSync(`${cwd}/cleaned`)).toBe(true)
  await eventually(() => expect(readdirSync(TMPDIR)).toEqual([]))
})

test.for([
  ['release(), not even awaited', 'sk.spawn(spec).release(); process.exit()'],
  ["leftovers: 'release'", "await sk.run({ ...spec, leftovers: 'release', drainMs: 0 })"],
])('a released tree outlives the host, and never dies of SIGPIPE: %s', async ([, script]) => {
  const cwd = scratch()
  reapAfterTest(cwd)
  const argv = bash('(for i in $(seq 2000); do [ -e go ] && break; sleep .01; done; seq 99999 && : >alive) &')
  expect((await startHost(`const spec = ${JSON.stringify({ argv, cwd })}; ${script}`).ended).code).toBe(0)
  write(cwd, 'go', '')
  await eventually(() => expect(existsSync(`${cwd}/alive`)).toBe(true))
})

test('waiting for the proof or following output holds the event loop', async () => {
  const result = await inHost(`
    const spec = { argv: ['bash', '-c', '(sleep .2; echo late) &'], drainMs: 0, stdio: { stdout: { maxBytes: 9 } } }
    const results = [await sk.spawn(spec).waitForExit()]
    for await (const { text } of sk.spawn(spec).collected.stdout.follow()) results.push(text)
    console.log(JSON.stringify(results))`)
  expect(result).toEqual([true, 'late\n'])
})

test('importing starts nothing, and loads nothing', async () => {
  const result = await inHost(`
    import 'spawnkeep/register'
    import 'spawnkeep/remote'
    import { readFileSync } from 'node:fs'
    sk.createRuntime(), sk.createJobs()
    const read = (name) => readFileSync('/proc/thread-self/' + name, 'utf8')
    console.log(JSON.stringify([read('children'), read('maps').includes('spawnkeep')]))`)
  expect(result).toEqual(['', false])
})

test("a command gets the host's directory, umask, environment and priority as they are now", async () => {
  const cwd = scratch()
  const result = await inHost(`
    import { getPriority, setPriority } from 'node:os'
    await sk.run({ argv: ['true'] })
    process.chdir('${cwd}'), process.umask(0o027), (process.env.LATE = 'yes'), setPriority(17)
    console.log(JSON.stringify((await sk.run({ argv: ['sh', '-c', 'pwd -P; umask; echo $LATE; nice'] })).stdout))`)
  expect(result).toBe(`${cwd}\n0027\nyes\n17\n`)
})

test.for(hosts(everyHost))(
  'every change to process.env reaches the next command: $name',
  async ({ path }) => {
    const script = `
    import { spawn } from 'node:child_process'
    import { text } from 'node:stream/consumers'
    const args = ['-c', 'printf %s "\${V-unset}"']
    const seen = []
    const look = async () => seen.push({
      seam: (await sk.run({ argv: ['sh', ...args] })).stdout,
      dropIn: await text(sk.spawn('sh', args).stdout),
      node: await text(spawn('sh', args).stdout),
    })
    await look()
    for (const change of [
      () => (process.env.V = 'a'),
      () => (process.env.V = 'b'),
      () => delete process.env.V,
      () => (process.env = { ...process.env, V: 'replaced' }),
      () => (process.env.V = 'é'),
    ]) change(), await look()
    console.log(JSON.stringify(seen))`
    const seen = await inHost(script, { path })
    expect(seen.map(({ seam }) => seam)).toEqual(['unset', 'a', 'b', 'unset', 'replaced', 'é'])
    expect(seen.map(({ dropIn }) => dropIn)).toEqual(seen.map(({ node }) => node))
  },
)

test("a worker's commands get the worker's environment", async () => {
  const result = await inHost(`
    import { isMainThread, Worker } from 'node:worker_threads'
    if (isMainThread) new Worker(new URL(import.meta.url), { env: { ...process.env, V: 'own' } })
    else console.log(JSON.stringify([(await sk.run({ argv: ['printenv', 'V'] })).stdout, String(sk.execSync('printenv V'))]))`)
  expect(result).toEqual(['own\n', 'own\n'])
})

test('credentials are scrubbed by default, and git still gets its settings', async () => {
  const env = {
    OPENAI_API_KEY: 'x',
    db_password: 'x',
    GIT_CONFIG_COUNT: '1',
    GIT_CONFIG_KEY_0: 'a.b',
    GIT_CONFIG_VALUE_0: 'works',
  }
  const result = await inHost(
    `
    const show = async (spec) => (await sk.run({ argv: ['sh', '-c', 'echo "$OPENAI_API_KEY,$db_password,$(git config a.b)"'], ...spec })).stdout
    console.log(JSON.stringify([await show(), await show({ inheritEnv: 'all' }), await show({ env: { db_password: 'mine' } })]))`,
    { env },
  )
  expect(result).toEqual([',,works\n', 'x,x,works\n', ',mine,works\n'])
})

test("'inherit' uses the host's own descriptors, here and behind a transport", async () => {
  for (const options of [
    '{}',
    `{ transport: viaCommand(['sh'], { env: { XDG_CACHE_HOME: '${scratch()}' } }) }`,
  ]) {
    const host = startHost(`
      import { viaCommand } from 'spawnkeep/remote'
      await sk.createRuntime(${options}).spawn({ argv: ['bash', '-c', 'cat; echo err >&2'], stdio: { stdin: 'inherit', stdout: 'inherit', stderr: 'inherit' } }).done`)
    host.child.stdin.end('through')
    expect(await host.ended).toMatchObject({ code: 0, stdout: 'through', stderr: 'err\n' })
  }
})

test('a failed launch that nobody awaits is no unhandled rejection', async () => {
  expect(await inHost("console.log(sk.spawn({ argv: ['no-such-program'] }).pid)")).toBe(-1)
})

test("a listener's exception is the host's to see, and later events still arrive", async () => {
  const result = await inHost(`
    const seen = []
    process.on('uncaughtException', ({ message }) => seen.push(message))
    const handle = sk.spawn({ argv: ['bash', '-c', 'sleep .05; echo hi'] })
    handle.stdout.on('data', () => { throw new Error('mine') })
    console.log(JSON.stringify([(await handle.done).exitCode, seen]))`)
  expect(result).toEqual([0, ['mine']])
})
