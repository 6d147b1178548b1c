// `ports` and `waitFor`.

import { once } from 'node:events'
import { renameSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { actor, actorsIn, livingActors } from '../support/actors.ts'
import { failureOf, scratch, write } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const collect = { maxBytes: 10_000 }

const place = usePlace()

const start = (script, spec) => {
  const stdio = { stdin: 'pipe', stdout: collect, stderr: collect }
  const handle = place.runtime.spawn({ argv: actor(script), cwd: scratch(), stdio, graceMs: 50, ...spec })
  onTestFinished(() => handle[Symbol.asyncDispose]())
  return handle
}

test('the port of a daemon is found, with its address and its process', async () => {
  const cwd = scratch()
  const handle = start("read(); daemon('signIn(); print(`${(await listen()).address().port}.`)')", { cwd })
  expect(await handle.ports()).toEqual([])
  handle.stdin.write('\n')
  const { match, port } = await handle.waitFor({ output: /(\d+)\./, port: true })
  expect(port).toBe(Number(match[1]))
  expect(await handle.ports()).toEqual([{ port, address: '127.0.0.1', pid: livingActors(cwd)[0] }])
  expect(await handle.waitFor({ port })).toStrictEqual({ port })
  const client = connect(port, '127.0.0.1')
  await once(client, 'connect')
  client.destroy()
  await handle[Symbol.asyncDispose]()
  expect(await handle.ports()).toEqual([])
})

test("a stranger's port does not count, even if the tree is connected to it, and the tree runs on", async () => {
  const [cwd, stranger] = [
    scratch(),
    createServer((socket) => socket.on('error', () => {})).listen(0, '127.0.0.1'),
  ]
  onTestFinished(() => void stranger.close())
  await once(stranger, 'listening')
  const { port } = stranger.address()
  const handle = start(
    `require('node:net').connect(${port}, '127.0.0.1', () => warn('in ' + 'use')); await idle()`,
    { cwd },
  )
  await handle.waitFor({ output: 'in use' })
  expect(await failureOf(handle.waitFor({ port, timeoutMs: 200 }))).toMatchObject({
    code: 'NOT_READY',
    message: expect.stringMatching(/did not listen on port \d+ within 200 ms[^]*\nin use$/),
  })
  expect([await handle.ports(), livingActors(cwd), handle.endedBy]).toEqual([[], [handle.pid], undefined])
})

test('output is searched from its start, without colours, across pieces and past the cap', async () => {
  const handle = start(
    "print('\\x1b[1mLocal\\x1b[22m:  \\x1b[36mhttp://localhost:\\x1b[1m51'); await sleep(30); print('73\\x1b[22m/\\x1b[39m\\n'); read(); count(1, 200_000); await idle()",
  )
  const local = { output: /Local:\s+(\S+\/)$/m }
  expect((await handle.waitFor(local)).match[1]).toBe('http://localhost:5173/')
  expect((await handle.waitFor(local)).match[1]).toBe('http://localhost:5173/')
  expect((await failureOf(handle.waitFor({ output: '36m', timeoutMs: 20 }))).code).toBe('NOT_READY')
  const waits = ['\n70000\n', '\n140000\n'].map((output) => handle.waitFor({ output }))
  handle.stdin.write('\n')
  expect(await Promise.all(waits)).toEqual([{ match: ['\n70000\n'] }, { match: ['\n140000\n'] }])
})

test('a tree that ends first is not ready, unless it has printed what was asked for', async () => {
  const handle = start("warn('no ' + 'config'); process.exit(2)")
  for (const ready of [{ output: 'up' }, { port: true }, { output: 'config', port: true }]) {
    expect(await failureOf(handle.waitFor(ready))).toMatchObject({
      code: 'NOT_READY',
      message: expect.stringMatching(/before it exited with code 2\n\nThe end of its stderr:\nno config$/),
    })
  }
  expect(await handle.waitFor({ output: 'config' })).toStrictEqual({ match: ['config'] })
  expect(await failureOf(start('', { argv: ['no-such-program'] }).waitFor({ port: true }))).toMatchObject({
    code: 'NOT_READY',
    cause: { code: 'ENOENT' },
  })
})

test('a signal ends the wait, and not the tree', async () => {
  const [cwd, controller] = [scratch(), new AbortController()]
  const handle = start('await idle()', { cwd })
  const failure = failureOf(handle.waitFor({ output: 'never', signal: controller.signal }))
  await actorsIn(cwd, 1)
  controller.abort('why')
  expect([await failure, livingActors(cwd)]).toEqual(['why', [await handle.started]])
})

test('a terminal can be waited for too', async () => {
  const argv = actor("await listen(); terminal().show('up')")
  const terminal = await place.runtime.spawnTerminal({ argv, collect, graceMs: 50 })
  onTestFinished(() => terminal.terminate())
  const { port } = await terminal.waitFor({ output: 'up', port: true })
  expect(await terminal.ports()).toEqual([{ port, address: '127.0.0.1', pid: terminal.pid }])
})

test('a log file is searched from where this command began to write', async () => {
  const file = write(scratch(), 'log', 'port 1111\n')
  const stdio = { stdin: 'pipe', stdout: { file, append: true }, stderr: 'stdout' }
  const handle = start("count(1, 99_999); print('port 2222\\n'); read(); warn('bye ' + 'now')", { stdio })
  expect((await handle.waitFor({ output: /port (\d+)\n/ })).match[1]).toBe('2222')
  const waiting = handle.waitFor({ output: 'bye now' })
  handle.stdin.write('\n')
  await waiting
  await handle.waitForExit()
  expect((await failureOf(handle.waitFor({ output: 'port 1111' }))).message).toMatch(
    /exited with code 0\n\nThe end of its stdout:\n[^]*\nbye now$/,
  )

  renameSync(write(scratch(), 'other', 'a secret, and then some'), file)
  const { message } = await failureOf(handle.waitFor({ output: /secret|some/ }))
  expect(message).toMatch(/could not be searched: cannot read '.*': another file has taken its place\.$/)
})

test('a wait that fails says how much had left the collector before it began', async () => {
  const handle = start("print('ready'); flood(50_000)")
  await handle.waitForExit()
  expect((await failureOf(handle.waitFor({ output: 'ready' }))).message).toContain(
    '40005 bytes had already left the collectors',
  )
})

const SERVE = `const serve = (answer) => new Promise((resolve) => {
  const server = require('node:http').createServer(answer).listen(0, '127.0.0.1', () => resolve(server.address().port))
})`

test('http gives the port that answers well, past one that is silent and one that refuses the path', async () => {
  const handle = start(`${SERVE}; let [asked, refused] = [0, 0]
    await listen()
    const refuser = await serve(({ url }, response) => url === '/last' && ++refused > 1 ? process.exit() : response.writeHead(404).end())
    const server = await serve(({ url }, response) => response.writeHead(url === '/up%20yet?' && ++asked > 2 ? 200 : 503).write('endless'))
    print(refuser + ' ' + server + '.')`)
  const { port, match } = await handle.waitFor({ http: '/up yet?', output: /(\d+) (\d+)\./ })
  expect(port).toBe(Number(match[2]))
  expect(await failureOf(handle.waitFor({ http: '/last', port: Number(match[1]) }))).toMatchObject({
    code: 'NOT_READY',
    message: expect.stringContaining(
      `on port ${match[1]} before it exited with code 0\nPort ${match[1]} answered 404.`,
    ),
  })
})

test('http asks no stranger, and follows no redirect', async () => {
  let visits = 0
  const stranger = createServer((socket) => (visits++, socket.destroy())).listen(0, '127.0.0.1')
  onTestFinished(() => void stranger.close())
  await once(stranger, 'listening')
  const { port } = stranger.address()
  const handle = start(
    `${SERVE}; await serve((_, response) => response.writeHead(302, { location: 'http://127.0.0.1:${port}/' }).end())`,
  )
  expect(await handle.waitFor({ http: '/' })).toStrictEqual({ port: (await handle.ports())[0].port })
  expect((await failureOf(handle.waitFor({ http: '/', port, timeoutMs: 100 }))).code).toBe('NOT_READY')
  expect(visits).toBe(0)
})
