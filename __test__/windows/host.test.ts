// However a host on Windows ends, its trees end, and nothing else is harmed.

import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, existsSync, readdirSync, rmdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { spawn, spawnTerminal } from 'spawnkeep'
import { expect, test } from 'vitest'
import { actor, actorsIn, deserted, dismissAfterTest, exists, livingActors, node } from '../support/actors.ts'
import { eventually, inHost, nodes, repository, scratch, stage, startHost, write } from '../support/index.ts'

const json = JSON.stringify
const STUBBORN = actor("onStop(() => {}); daemon('await idle()'); await idle()")
const startStubborn = (cwd) => `sk.spawn(${json({ argv: STUBBORN, cwd, graceMs: 100 })})`
const CLEANS_UP = actor("onStop(() => (fs.writeFileSync('asked', ''), process.exit(3))); await idle()")

test.for([
  ['is killed', "process.kill(process.pid, 'SIGKILL')"],
  ['calls process.exit', 'process.exit(0)'],
])('every tree ends when the host %s, and its spill files go', async ([, ending]) => {
  const [cwd, TEMP] = [scratch(), scratch()]
  const host = startHost(
    `
    const { output } = await sk.run({ argv: ['cmd', '/d', '/c', 'echo spilt'], maxBytes: 2, spill: { maxBytes: 99 } })
    console.log(output.stdout.spillPath)
    ${startStubborn(cwd)}
    process.stdin.once('data', () => ${ending})`,
    { env: { TEMP } },
  )
  expect(existsSync(await host.line())).toBe(true)
  await actorsIn(cwd, 2)
  host.child.stdin.write('\n')
  await host.ended
  await deserted(cwd)
  await eventually(() => expect(readdirSync(TEMP)).toEqual([]))
})

test.for(nodes)('on $name, every tree ends with its worker thread, and no other', async ({ path }) => {
  const [cwd, mine] = [scratch(), scratch()]
  const host = startHost(
    `
    import { Worker, isMainThread } from 'node:worker_threads'
    if (isMainThread) {
      sk.spawn(${json({ argv: actor('await idle()'), cwd: mine })})
      const worker = new Worker(new URL(import.meta.url))
      process.stdin.once('data', async () => console.log(await worker.terminate()))
    } else {
      ${startStubborn(cwd)}
      sk.spawn(${json({ argv: actor('signIn(); flood(1e10)'), cwd })}).stdout.resume()
    }`,
    { path },
  )
  await Promise.all([actorsIn(cwd, 3), actorsIn(mine, 1)])
  host.child.stdin.write('\n')
  await host.line()
  await deserted(cwd)
  expect([livingActors(mine).length, exists(host.child.pid)]).toEqual([1, true])
})

test.for([
  ['release(), not even awaited', 'sk.spawn(spec).release(); process.exit()'],
  ["leftovers: 'release'", "await sk.run({ ...spec, leftovers: 'release', drainMs: 0 })"],
])('a released tree outlives the host, and can still write: %s', async ([, script]) => {
  const cwd = scratch()
  dismissAfterTest(cwd)
  const argv = actor(
    'daemon(args[0])',
    "signIn(); await cue('go'); flood(500_000); warn('log'); fs.writeFileSync('alive', '')",
  )
  expect((await startHost(`const spec = ${json({ argv, cwd })}; ${script}`).ended).code).toBe(0)
  write(cwd, 'go', '')
  await eventually(() => expect(existsSync(`${cwd}/alive`)).toBe(true))
})

test('a tree that is killed while a member is still starting is gone at the proof', async () => {
  for (let round = 0; round < 10; round++) {
    const cwd = scratch()
    const handle = spawn({
      argv: actor("print('up'); daemon('await idle()'); await idle()"),
      cwd,
      graceMs: 0,
    })
    await once(handle.stdout, 'data')
    // Windows refuses to remove the working directory of any process.
    expect(() => rmdirSync(cwd)).toThrow('EBUSY')
    while ((await handle.processes()).length < 2);
    handle.terminate()
    expect(await handle.waitForExit()).toBe(true)
    rmSync(cwd, { recursive: true })
  }
})

test('Ctrl-C reaches one tree, and neither its neighbour nor the host', async () => {
  const [one, other] = [scratch(), scratch()]
  await using neighbour = spawn({ argv: CLEANS_UP, cwd: other })
  const handle = spawn({ argv: CLEANS_UP, cwd: one, graceMs: 20_000 })
  await Promise.all([actorsIn(one, 1), actorsIn(other, 1)])
  handle.terminate()
  expect(await handle.done).toEqual({ exitCode: 3, signal: null })
  expect([livingActors(other), existsSync(`${other}/asked`)]).toEqual([[neighbour.pid], false])
})

test("a command on the host's console is ended without Ctrl-C, which would reach the host too", async () => {
  const cwd = scratch()
  const host = write(
    scratch(),
    'host.cjs',
    `
    const fs = require('node:fs')
    process.on('SIGINT', () => process.exit(1))
    const screen = fs.openSync(${json('\\\\.\\CONOUT$')}, 'r+')
    const [file, ...args] = ${json(CLEANS_UP)}
    const child = require('spawnkeep').spawn(file, args, { stdio: ['ignore', screen, screen], graceMs: 600_000 })
    const timer = setInterval(() => fs.existsSync('go') && (clearInterval(timer), child.terminate()), 10)
    child.on('exit', (_, signal) => setTimeout(() => process.exit(signal === 'SIGTERM' ? 7 : 2), 300))`,
  )
  await using terminal = await spawnTerminal({ argv: [node, host], cwd, collect: { maxBytes: 1000 } })
  await actorsIn(cwd, 1)
  write(cwd, 'go', '')
  expect([(await terminal.done).exitCode, existsSync(`${cwd}/asked`)]).toEqual([7, false])
})

test('a detached host, which ignores Ctrl-C, does not pass that on', async () => {
  const cwd = scratch()
  const host = startHost(
    `
    const handle = sk.spawn(${json({ argv: CLEANS_UP, cwd, graceMs: 20_000 })})
    process.stdin.on('end', () => handle.terminate()).resume()
    console.log((await handle.done).exitCode)`,
    { detached: true },
  )
  await actorsIn(cwd, 1)
  host.child.stdin.end()
  expect(await host.line()).toBe('3')
})

test('a host inside a tree keeps its own trees within it', async () => {
  const cwd = scratch()
  const host = write(
    scratch(),
    'host.mjs',
    `import sk from 'spawnkeep'; await ${startStubborn(cwd)}.release(); setTimeout(() => {}, 40_000)`,
  )
  const outer = spawn({ argv: [node, host], graceMs: 100 })
  await actorsIn(cwd, 2)
  await outer[Symbol.asyncDispose]()
  expect(livingActors(cwd)).toEqual([])
})

test("without the helper's file, the addon's own copy is run from the cache", async () => {
  const [bundle, LOCALAPPDATA, cwd] = [scratch(), scratch(), scratch()]
  cpSync(join(stage, 'node_modules/spawnkeep/native'), bundle, { recursive: true })
  rmSync(join(bundle, `spawnkeep-keeper.win32-${process.arch}.exe`))
  const outcome = await inHost(
    `
    const handle = sk.spawn(${json({ argv: actor("onStop(() => process.exit(3)); print('up'); await idle()"), cwd, graceMs: 20_000 })})
    handle.stdout.once('data', () => handle.terminate())
    console.log(JSON.stringify(await handle.done))`,
    { env: { LOCALAPPDATA, SPAWNKEEP_ADDON: join(bundle, `spawnkeep.win32-${process.arch}-msvc.node`) } },
  )
  expect([outcome.exitCode, readdirSync(join(LOCALAPPDATA, 'spawnkeep'))]).toEqual([
    3,
    [expect.stringMatching(/\.exe$/)],
  ])
})

test('the example that `npm start` runs', async () => {
  const { stdout } = await promisify(execFile)(node, [`${repository}examples/hidden-daemon.mjs`], {
    timeout: 55_000,
  })
  expect(stdout).toMatch(/^1\n2\n[^]*20000000\n\nexit code 0, 168888897 bytes.*\nit left .* proven gone\n$/)
})
