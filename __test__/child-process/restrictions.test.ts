// A restriction is enforced, or else the call says that it is not.

import { existsSync } from 'node:fs'
import { execFileSync, run, spawn } from 'spawnkeep'
import { expect, test } from 'vitest'
import {
  bash,
  bun,
  deno,
  emptied,
  failureOf,
  inHost,
  isRoot,
  livingIn,
  nodes,
  scratch,
  sleepersIn,
  stage,
} from '../support/index.ts'

const denoEnv = { DENO_NO_UPDATE_CHECK: '1', DENO_DIR: `${stage}/deno` }
const HOSTS = [
  nodes[0],
  nodes.at(-1),
  ...(bun ? [{ name: 'Bun', path: bun }] : []),
  ...(deno
    ? [{ name: 'Deno', path: deno, flags: ['run', '--node-modules-dir=manual', '-A'], env: denoEnv }]
    : []),
]

test.for(HOSTS)('on $name, each function honours the restrictions', async ({ path, flags, env }) => {
  const report = await inHost(
    `
    import { existsSync } from 'node:fs'
    import { once } from 'node:events'
    import { promisify } from 'node:util'
    const thrown = (work) => { try { work() } catch (error) { return [error.code, error.message] } }
    const settings = { nice: 7, oomScoreAdj: 321, limits: { openFiles: 55 }, encoding: 'utf8' }
    const show = 'echo $(nice) $(cat /proc/self/oom_score_adj) $(ulimit -n)'
    const confine = { write: [] }
    sk.spawnSync('touch', ['sync'], { confine })
    await sk.spawn('touch', ['async'], { confine, stdio: 'ignore' }).done
    // The confinement keeps this one from starting, and the runtime must not start it in our place.
    const [unreadable] = await once(sk.spawn('touch', ['fallback'], { confine: { read: [] } }), 'error')
    const syncError = sk.spawnSync('touch', ['fallback'], { confine: { read: [] } }).error
    const forks = sk.spawn('sh', ['-c', 'sleep 20 & sleep 20 & wait'], { treeLimits: { processes: 2 } })
    console.log(JSON.stringify({
      shown: [sk.execSync(show, settings), (await promisify(sk.exec)(show, settings)).stdout],
      written: ['sync', 'async', 'fallback'].filter((name) => existsSync(name)),
      codes: [unreadable.code, syncError.code],
      overLimit: (await forks.done).signal,
      missing: [sk.spawn, sk.spawnSync].map((call) => thrown(() => call('true', [], { confine: { write: ['absent'] } }))),
      mistyped: thrown(() => sk.spawn('true', [], { nice: 'very' }))[0],
    }))`,
    { path, flags, env },
  )
  const missing = ['ENOENT', expect.stringMatching(/confine\.write.*absent/)]
  expect(report).toEqual({
    shown: ['7 321 55\n', '7 321 55\n'],
    written: [],
    codes: ['EACCES', 'EACCES'],
    overLimit: 'SIGKILL',
    missing: [missing, missing],
    mistyped: 'ERR_INVALID_ARG_TYPE',
  })
})

test.for([
  ['without the addon', { env: { SPAWNKEEP_ADDON: '/no/such.node' } }],
  ['on an unknown Node', { flags: ['--import', 'data:text/javascript,delete process.binding'] }],
])('%s, a restricted call throws and runs nothing', async ([, host]) => {
  const report = await inHost(
    `
    import { existsSync } from 'node:fs'
    const codeOf = (work) => { try { work() } catch (error) { return error.code } }
    const codes = [sk.spawn, sk.execFile, sk.spawnSync].map((call) => codeOf(() => call('touch', ['ran'], { nice: 1 })))
    const plain = sk.spawn('sleep', ['20'])
    codes.push(codeOf(() => plain.kill('SIGTERM', { tree: true })))
    plain.kill()
    await plain.done
    console.log(JSON.stringify([codes, existsSync('ran')]))`,
    host,
  )
  expect(report).toEqual([Array(4).fill('UNSUPPORTED'), false])
})

test("kill with tree signals every member, also after the child's exit", async () => {
  const cwd = scratch()
  const [file, ...args] = bash('setsid sleep 25 & setsid sleep 25 &')
  const child = spawn(file, args, { cwd, stdio: 'ignore' })
  await Promise.all([child.done, sleepersIn(cwd, 2)])
  expect([child.kill('SIGUSR1'), livingIn(cwd).length]).toEqual([false, 2])
  expect([child.kill('SIGUSR1', { tree: true }), child.killed]).toEqual([true, true])
  await Promise.all([emptied(cwd), child.waitForExit()])
  expect(child.kill('SIGUSR1', { tree: true })).toBe(false)
})

test.for(['confine', 'treeLimits', 'limits', 'env'])('%s refuses what only looks empty', async (key) => {
  const cwd = scratch()
  const refusal = (value) => failureOf(run({ argv: ['touch', 'ran'], cwd, [key]: value }))
  expect(await refusal(Promise.resolve({}))).toMatchObject({
    code: 'ERR_INVALID_ARG_TYPE',
    message: expect.stringContaining('await'),
  })
  expect([(await refusal(new Set(['write']))).code, existsSync(`${cwd}/ran`)]).toEqual([
    'ERR_INVALID_ARG_TYPE',
    false,
  ])
})

test.for(HOSTS)('on $name, a cgroup that cannot be joined fails the call', async ({ path, flags, env }) => {
  const script = `const codeOf = (call) => { try { call('true', { cgroup: '/no/such/cgroup' }) } catch ({ code, path }) { return [code, path] } }
    console.log(JSON.stringify([sk.spawn, sk.spawnSync].map(codeOf)))`
  const failure = ['ENOENT', '/no/such/cgroup']
  expect(await inHost(script, { path, flags, env })).toEqual([failure, failure])
})

test.skipIf(!isRoot())('user is honoured', async () => {
  expect(execFileSync('id', ['-un'], { user: 'nobody', encoding: 'utf8' })).toBe('nobody\n')
  const registered = await inHost(
    "console.log(JSON.stringify(cp.execSync('id -un', { user: 'nobody', encoding: 'utf8' })))",
    { prelude: "import 'spawnkeep/register'; import cp from 'node:child_process'" },
  )
  expect(registered).toBe('nobody\n')
})
