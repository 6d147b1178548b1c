// When a host has exited, its trees are gone, except for the daemons that were kept on purpose.

import { existsSync, readdirSync } from 'node:fs'
import { run } from 'spawnkeep'
import { describe, expect, onTestFinished, test } from 'vitest'
import { inPidNamespace } from '../support/faults.ts'
import {
  bash,
  emptied,
  eventually,
  everyHost,
  isRoot,
  livingIn,
  ownRuntime,
  reapAfterTest,
  scratch,
  seen,
  sleepersIn,
  startHost,
  write,
} from '../support/index.ts'

/** One member takes a moment over its cleanup and prints more than a pipe holds. The other needs KILL. */
const SLOW = bash(
  "(trap '' TERM; exec setsid sleep 40) & trap 'sleep .1; seq 999999; : >cleaned; exit' TERM; sleep 40 & wait",
)

describe.for(everyHost)('on $name', ({ path }) => {
  test.for([
    ['process.exit()', 'process.exit()'],
    ['a drained loop', 'handle.unref()'],
    ['an uncaught exception', "throw new Error('bug')"],
  ])('the tree is gone by the end of %s', async ([, ending]) => {
    const cwd = scratch()
    const host = startHost(
      `const handle = sk.spawn({ argv: ${JSON.stringify(SLOW)}, cwd: '${cwd}', graceMs: 1500 })
      process.stdin.on('end', () => { ${ending} }).resume()`,
      { path },
    )
    await sleepersIn(cwd, 2)
    host.child.stdin.end()
    await host.ended
    expect([livingIn(cwd), existsSync(`${cwd}/cleaned`)]).toEqual([[], true])
  })
})

test.for([
  ['a drop-in child', "sk.spawn('bash', argv.slice(1), { cwd, graceMs, stdio: 'ignore' })"],
  [
    'a worker',
    `new (await import('node:worker_threads')).Worker(\`require('spawnkeep').spawn(\${JSON.stringify({ argv, cwd, graceMs })})\`, { eval: true })`,
  ],
  [
    'a far side',
    "sk.createRuntime({ transport: (await import('spawnkeep/remote')).viaCommand(['sh']) }).spawn({ argv, cwd, graceMs })",
  ],
])('process.exit() also waits for the tree of %s', async ([, start]) => {
  const cwd = scratch()
  const host = startHost(
    `const argv = ${JSON.stringify(SLOW)}, cwd = '${cwd}', graceMs = 1500
    ${start}
    process.stdin.on('end', () => process.exit()).resume()`,
    { env: { XDG_CACHE_HOME: scratch() } },
  )
  await sleepersIn(cwd, 2)
  host.child.stdin.end()
  await host.ended
  expect([livingIn(cwd), existsSync(`${cwd}/cleaned`)]).toEqual([[], true])
})

test("the host's own exit listeners come first, and can still run commands", async () => {
  const { stdout } = await startHost(`
    const { pid } = sk.spawn('sleep', ['40'], { stdio: 'ignore' })
    process.on('exit', () => console.log(String(sk.execFileSync('cat', ['/proc/' + pid + '/comm']))))
    process.exit()`).ended
  expect(stdout.trim()).toBe('sleep')
})

test('spill files are removed when the host is PID 1', async ({ skip }) => {
  skip(!isRoot(), 'makes a pid namespace, so needs root')
  const TMPDIR = scratch()
  const { stdout } = await startHost(
    `const { output } = await sk.run({ argv: ['seq', '999'], maxBytes: 9, spill: { maxBytes: 1e6 } })
    console.log(process.pid, output.stdout.spillPath.startsWith('${TMPDIR}'))
    process.exit()`,
    { ...inPidNamespace('exec "$@"'), env: { TMPDIR } },
  ).ended
  expect([stdout, readdirSync(TMPDIR)]).toEqual(['1 true\n', []])
})

describe('a daemon that an inner host keeps', () => {
  /** The inner host leaves a daemon on purpose, and its shell leaves a stubborn process by accident. */
  function nested() {
    const [cwd, kept] = [scratch(), scratch()]
    reapAfterTest(kept)
    const inner = write(
      cwd,
      'inner.mjs',
      `import sk from 'spawnkeep'
      sk.spawn('sleep', ['40'], { cwd: '${kept}', detached: true, stdio: 'ignore' }).unref()
      await sk.spawn('sleep', ['40'], { cwd: '${kept}', stdio: 'ignore' }).release()`,
    )
    const args = ['-c', `(trap '' TERM; exec sleep 40) >/dev/null 2>&1 & "$0" "$1"`, process.execPath, inner]
    return {
      cwd,
      kept,
      args,
      call: `'sh', ${JSON.stringify(args)}, { cwd: '${cwd}', graceMs: 100, stdio: 'ignore' }`,
    }
  }

  test.for([
    ['spawnSync', (call) => `sk.spawnSync(${call})`],
    ['spawn', (call) => `sk.spawn(${call})`],
    [
      'two outer hosts',
      (call) =>
        `sk.spawnSync(process.execPath, ['-e', ${JSON.stringify(`require('spawnkeep').spawnSync(${call})`)}])`,
    ],
  ])('outlives the normal exit of a host that used %s', async ([, start]) => {
    const { cwd, kept, call } = nested()
    const host = startHost(start(call))
    expect((await host.ended).code).toBe(0)
    expect([livingIn(cwd), livingIn(kept).map(({ name }) => name)]).toEqual([[], ['sleep', 'sleep']])
  })

  test.for([
    ['terminate()', 'child.terminate()'],
    ['a host that is killed', "process.kill(process.pid, 'SIGKILL')"],
  ])('is ended by %s', async ([, ending]) => {
    const { kept, call } = nested()
    const host = startHost(
      `const child = sk.spawn(${call}); await child.done; console.log(); process.stdin.on('end', () => ${ending}).resume()`,
    )
    await Promise.all([host.line(), sleepersIn(kept, 2)])
    host.child.stdin.end()
    await emptied(kept)
  })

  test('is ended by run, which lists it without the helpers of the inner host', async () => {
    const { cwd, kept, args } = nested()
    const { leftovers } = await run({ argv: ['sh', ...args], cwd, graceMs: 100 })
    expect([leftovers.map(({ argv }) => argv[0]), livingIn(kept)]).toEqual([['sleep', 'sleep', 'sleep'], []])
  })
})

test('an inherited terminal works inside a pid namespace', async ({ skip }) => {
  skip(!isRoot(), 'makes a pid namespace, so needs root')
  const cwd = scratch()
  write(
    cwd,
    'host.mjs',
    `import sk from 'spawnkeep'
    await sk.run({ argv: ['sleep', '.05'] })
    for (const round of [1, 2]) sk.spawnSync('bash', ['-c', 'read -p "$0? " x; echo "got $x"', round], { stdio: 'inherit' })`,
  )
  const argv = ['unshare', '--pid', '--fork', '--mount-proc', '--kill-child', process.execPath, 'host.mjs']
  const terminal = await ownRuntime().spawnTerminal({
    argv,
    cwd,
    collect: { maxBytes: 999 },
    timeoutMs: 25_000,
  })
  onTestFinished(() => terminal.terminate())
  for (const round of [1, 2]) {
    await seen(terminal.collected, `${round}? `)
    await terminal.write(`line ${round}\n`)
    await seen(terminal.collected, `got line ${round}`)
  }
  await eventually(async () => expect((await terminal.done).exitCode).toBe(0))
})
