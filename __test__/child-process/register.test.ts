import { expect, test } from 'vitest'
import { emptied, inHost, nodes, repository, scratch, startHost, stat } from '../support/index.ts'

const WAYS = [
  ['--import', { flags: ['--import', 'spawnkeep/register'], prelude: '' }],
  ['--require', { flags: ['--require', 'spawnkeep/register'], prelude: '' }],
  ['a first import', { prelude: "import 'spawnkeep/register'" }],
  [
    'all three at once',
    {
      flags: ['--require', 'spawnkeep/register', '--import', 'spawnkeep/register'],
      prelude: "import 'spawnkeep/register'",
    },
  ],
  [
    'a second copy as well',
    { flags: ['--require', `${repository}dist/register.cjs`], prelude: "import 'spawnkeep/register'" },
  ],
]

test.for(nodes.flatMap(({ name, path }) => WAYS.map(([way, options]) => [way, name, { ...options, path }])))(
  '%s contains named imports and require, on %s',
  async ([, , options]) => {
    const cwd = scratch()
    const { stdout, stderr } = await startHost(
      `
      import { exec, execSync } from 'node:child_process'
      import { createRequire } from 'node:module'
      import { promisify } from 'node:util'
      const parent = 'cat /proc/$PPID/comm'
      const required = createRequire(import.meta.url)('child_process')
      process.stdout.write(execSync(parent) + required.execSync(parent) + (await promisify(exec)(parent)).stdout)
      exec("trap '' TERM; setsid sleep 40 & sleep 40", { cwd: '${cwd}', timeout: 100, graceMs: 10 }, ({ signal }) => console.log(signal))`,
      options,
    ).ended
    expect([stdout, stderr]).toEqual([`${'spawnkeep-keep\n'.repeat(3)}SIGKILL\n`, ''])
    await emptied(cwd)
  },
)

const library = (name) =>
  `(await import((await import('node:module')).createRequire('${repository}').resolve('${name}')))`
const registered = { prelude: "import 'spawnkeep/register'" }
const ARGS = "'bash', ['-c', 'cat /proc/$PPID/comm; setsid sleep 40 & sleep 40']"

test.for([
  [
    'execa',
    (cwd) =>
      `(await ${library('execa')}.execa(${ARGS}, { cwd: '${cwd}', timeout: 500, reject: false })).stdout`,
  ],
  [
    'execa, synchronously',
    (cwd) => `${library('execa')}.execaSync(${ARGS}, { cwd: '${cwd}', timeout: 500, reject: false }).stdout`,
  ],
  [
    'cross-spawn',
    (cwd) =>
      `await (await import('node:stream/consumers')).text(${library('cross-spawn')}.default(${ARGS}, { cwd: '${cwd}', timeout: 500 }).stdout)`,
  ],
  [
    'tinyexec',
    (cwd) =>
      `await (async (child) => { for await (const line of child) return child.kill(), line })(${library('tinyexec')}.x(${ARGS}, { nodeOptions: { cwd: '${cwd}' } }))`,
  ],
])(
  '%s is contained, and its way of stopping a command ends the tree while the host lives',
  async ([, call]) => {
    const cwd = scratch()
    const host = startHost(`console.log(${call(cwd)}); process.stdin.resume()`, registered)
    expect(await host.line()).toBe('spawnkeep-keep')
    await emptied(cwd)
  },
)

test("esbuild's service works, under a keeper, and does not hold the host", async () => {
  const [code, pid, parent] = await inHost(
    `
    import { subscribe } from 'node:diagnostics_channel'
    import { readFileSync } from 'node:fs'
    let pid
    subscribe('spawnkeep:start', (event) => (pid = event.pid))
    const { code } = await ${library('esbuild')}.transform('let x: number = 1', { loader: 'ts' })
    const parent = /PPid:\\s(\\d+)/.exec(readFileSync('/proc/' + pid + '/status', 'utf8'))[1]
    console.log(JSON.stringify([code, pid, readFileSync('/proc/' + parent + '/comm', 'utf8')]))`,
    registered,
  )
  expect([code, parent]).toEqual(['let x = 1;\n', 'spawnkeep-keep\n'])
  await expect.poll(() => stat(pid), { timeout: 10_000 }).toBeUndefined()
})
