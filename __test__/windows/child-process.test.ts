// The `child_process` functions, `register` and the vitest check, on Windows.

import node from 'node:child_process'
import { once } from 'node:events'
import { cpSync, readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { exec, execFile, execFileSync, execSync, fork, spawn } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { actor, actorsIn, deserted, dismissAfterTest, livingActors, START_MS } from '../support/actors.ts'
import { eventually, nodes, repository, scratch, stage, startHost, write } from '../support/index.ts'

const json = JSON.stringify
const split = ([file, ...args]) => [file, args]
const STUBBORN =
  "onStop(() => {}); daemon('await idle()'); await company(1); signIn(); print('123456'); await sleep(40_000)"
/** As a line for cmd. The script has no quotes or percent signs of its own. */
const asLine = (argv) => argv.map((word) => `"${word}"`).join(' ')

test('a child has done, processes, terminate and waitForExit', async () => {
  const cwd = scratch()
  const child = spawn(...split(actor(STUBBORN)), { cwd, graceMs: 20, windowsHide: true })
  await actorsIn(cwd, 2)
  expect((await child.processes()).map(({ pid }) => pid).toSorted()).toEqual(livingActors(cwd).toSorted())
  child.terminate()
  expect([await child.waitForExit(), livingActors(cwd), await child.done]).toEqual([
    true,
    [],
    { exitCode: null, signal: 'SIGKILL' },
  ])
})

test('killing the shell ends the program behind it', async () => {
  const cwd = scratch()
  const child = exec(asLine(actor(STUBBORN)), { cwd, graceMs: 20 })
  await actorsIn(cwd, 2)
  child.kill()
  expect([await child.waitForExit(), livingActors(cwd), child.signalCode]).toEqual([true, [], 'SIGTERM'])
})

test('maxBuffer ends the whole tree, and the Sync forms wait for that', async () => {
  const cwd = scratch()
  const options = { cwd, maxBuffer: 3, graceMs: 20 }
  await expect(promisify(execFile)(...split(actor(STUBBORN)), options)).rejects.toThrow('maxBuffer')
  await deserted(cwd)
  expect(() => execSync(asLine(actor(STUBBORN)), options)).toThrow('ENOBUFS')
  expect(livingActors(cwd)).toEqual([])
})

test('the timeout of a Sync call holds against a daemon that has the pipe', () => {
  const cwd = scratch()
  expect(() => execFileSync(...split(actor("daemon('await idle()')")), { cwd, timeout: START_MS })).toThrow(
    'ETIMEDOUT',
  )
  expect(livingActors(cwd)).toEqual([])
})

test('a forked child is contained from its start, and a server can be passed to it', async () => {
  const cwd = scratch()
  const script = `daemon('await idle()'); process.on('message', (_, server) => process.send(server.address().port))`
  const child = fork(actor('')[1], [script], { cwd, execArgv: [], stdio: 'ignore', graceMs: 20 })
  const server = createServer().listen(0, '127.0.0.1')
  onTestFinished(() => void server.close())
  await once(server, 'listening')
  child.send('take', server)
  expect((await once(child, 'message'))[0]).toBe(server.address().port)
  await actorsIn(cwd, 1)
  child.terminate()
  expect([await child.waitForExit(), livingActors(cwd)]).toEqual([true, []])
})

test("a child that reads one of Node's own streams is left to Node, and claims no proof", async () => {
  const { stdout, stderr } = await startHost(`
    import { spawn } from 'node:child_process'
    const first = spawn('cmd', ['/d', '/c', 'echo hi'])
    const second = sk.spawn(...${json(split(actor('consume(print)')))}, { stdio: [first.stdout, 'inherit', 'inherit'] })
    await second.done
    console.log(await second.waitForExit().catch(({ code }) => code))`).ended
  expect([stdout, stderr.match(/not contained/g)]).toEqual(['hi\r\nUNSUPPORTED\n', ['not contained']])
})

test.for(nodes)(
  'on $name, register contains children, and spares one that is detached and unreferenced',
  async ({ path }) => {
    const [cwd, spared] = [scratch(), scratch()]
    dismissAfterTest(spared)
    const { stderr } = await startHost(
      `
    import { execFileSync, spawn } from 'node:child_process'
    const leaving = ${json(split(actor("daemon('await idle()', { stdio: 'ignore' }); await company(1)")))}
    execFileSync(...leaving, { cwd: ${json(cwd)}, stdio: 'ignore' })
    spawn(...leaving, { cwd: ${json(spared)}, stdio: 'ignore', detached: true }).unref()`,
      { path, flags: ['--import', 'spawnkeep/register'], prelude: '' },
    ).ended
    expect(stderr).toBe('')
    await deserted(cwd)
    await actorsIn(spared, 1)
  },
)

test('the vitest check fails a file that leaks, and ends the leak', { timeout: 120_000 }, async () => {
  const [project, cwd] = [scratch(), scratch()]
  cpSync(`${stage}/node_modules/spawnkeep`, `${project}/node_modules/spawnkeep`, { recursive: true })
  const vitest = `${repository}node_modules/vitest`.replaceAll('\\', '/')
  const config = {
    resolve: { alias: { vitest: `${vitest}/dist/index.js` } },
    test: {
      setupFiles: ['spawnkeep/vitest'],
      server: { deps: { inline: [/vitest\.mjs/.source] } },
      maxWorkers: 1,
      isolate: false,
    },
  }
  write(project, 'vitest.config.mjs', `export default ${json(config)}`)
  const file = (script) => `
    import { execFileSync } from 'node:child_process'
    import { test } from 'vitest'
    test('starts', () => void execFileSync(...${json(split(actor(script)))}, { cwd: ${json(cwd)}, stdio: 'ignore' }), 60_000)`
  write(project, 'tidy.test.mjs', file(''))
  write(project, 'leaks.test.mjs', file("daemon('await idle()'); await company(1)"))
  const run = node.spawn(
    process.execPath,
    [`${vitest}/vitest.mjs`, 'run', '--reporter=json', '--outputFile=report.json'],
    {
      cwd: project,
      timeout: 110_000,
    },
  )
  const output = (await Promise.all([text(run.stdout), text(run.stderr)])).join('')
  const { testResults } = await eventually(() => JSON.parse(readFileSync(`${project}/report.json`, 'utf8')))
  const results = Object.fromEntries(
    testResults.map(({ name, message }) => [/(\w+)\.test/.exec(name)[1], message]),
  )
  expect(results, output).toEqual({
    tidy: '',
    leaks: expect.stringMatching(/leaked 1 process[^]*await idle\(\)[^]*"starts"/),
  })
  expect(livingActors(cwd)).toEqual([])
})
