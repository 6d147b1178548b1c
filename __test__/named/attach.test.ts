// Finding a named tree again. These need nothing of Linux.

import { execFile } from 'node:child_process'
import { closeSync, existsSync, openSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { attach, listNamed, spawn } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { exists } from '../support/actors.ts'
import { eventually, failureOf, inHost, ownRuntime, scratch, stage, startHost } from '../support/index.ts'
import { folder, newName, recordOf } from '../support/named.ts'

const node = (script) => [process.execPath, '-e', `${script}; setTimeout(() => {}, 50_000)`]
const quiet = { stdout: 'ignore', stderr: 'ignore' }

/** A server with a daemon. It exits with 7 when it is asked to stop. */
const SERVER = node(`
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => process.exit(7))
  const { pid } = require('child_process').spawn(process.execPath, ['-e', 'setTimeout(() => {}, 50_000)'], { detached: true, stdio: 'ignore' })
  require('http').createServer((_, reply) => reply.end()).listen(0, '127.0.0.1', () => console.log('daemon', pid))`)

/** Has a host of its own start and release a tree, and kills that host. */
async function leaveBehind(spec) {
  const host = startHost(`const tree = sk.spawn(${JSON.stringify(spec)})
    await tree.started; await tree.release(); console.log(tree.pid); setTimeout(() => {}, 50_000)`)
  const pid = Number(await host.line())
  host.child.kill('SIGKILL')
  await new Promise((resolve) => host.child.once('exit', resolve))
  onTestFinished(async () => (await attach(spec.name))?.terminate())
  return pid
}

test('a tree is found after its host was killed, and ended with its own grace and the proof', async () => {
  const [name, log, began] = [newName(), join(scratch(), 'log'), Date.now()]
  const pid = await leaveBehind({
    name,
    argv: SERVER,
    graceMs: 3000,
    stdio: { stdout: { file: log }, stderr: 'stdout' },
  })

  const tree = await attach(name)
  expect(tree).toMatchObject({ pid, argv: SERVER, files: { stdout: log } })
  expect(tree.startedAt).toSatisfy((time) => time >= began - 50 && time <= Date.now() + 50)
  const { match, port } = await tree.waitFor({
    output: /daemon \D*(?:33m)?(\d+)/,
    http: '/',
    timeoutMs: 25_000,
  })
  const daemon = Number(match[1])
  expect(await tree.ports()).toMatchObject([{ port, pid }])
  const lists = await Promise.all(Array.from({ length: 500 }, () => tree.processes()))
  expect(lists.at(-1).map((member) => member.pid)).toEqual(expect.arrayContaining([pid, daemon]))
  expect(await tree.treeUsage()).toEqual({ cpuMs: expect.any(Number), peakMemoryBytes: expect.any(Number) })
  expect(await tree.waitForExit(AbortSignal.abort())).toBe(false)
  expect(await listNamed()).toContainEqual({
    name,
    argv: SERVER,
    pid,
    startedAt: tree.startedAt,
    alive: true,
  })

  tree.terminate()
  expect([await tree.waitForExit(), exists(pid), exists(daemon)]).toEqual([true, false, false])
  expect(await tree.exited).toEqual({ exitCode: 7, signal: null })

  const ended = await ownRuntime().attach(name)
  expect([await ended.exited, await ended.waitForExit(), await ended.processes()]).toEqual([
    { exitCode: 7, signal: null },
    true,
    [],
  ])
  expect((await listNamed()).find((each) => each.name === name).alive).toBe(false)
})

test('a tree that ends with nobody watching gives its real outcome, until its name is used again', async () => {
  const [name, go] = [newName(), join(scratch(), 'go')]
  const argv = node(`setInterval(() => require('fs').existsSync(process.argv[1]) && process.exit(42), 5)`)
  await leaveBehind({ name, argv: [...argv, go], stdio: quiet })
  await promisify(execFile)(process.execPath, ['-e', `require('fs').writeFileSync(process.argv[1], '')`, go])
  await eventually(async () =>
    expect((await listNamed()).find((each) => each.name === name).alive).toBe(false),
  )
  const old = await attach(name)

  await using again = spawn({ name, argv: node(''), graceMs: 0 })
  expect((await attach(name)).pid).toBe(await again.started)
  old.terminate()
  expect([await old.exited, await old.waitForExit(), exists(again.pid)]).toEqual([
    { exitCode: 42, signal: null },
    true,
    true,
  ])
})

test('a name can be used again while somebody reads its old record', async () => {
  const spec = { name: newName(), argv: node(''), graceMs: 0, stdio: quiet }
  const first = spawn(spec)
  await first.started
  await first[Symbol.asyncDispose]()
  const reader = openSync(recordOf(spec.name), 'r')
  await using second = spawn(spec)
  closeSync(reader)
  expect(await second.started).toBe((await attach(spec.name)).pid)
})

test('a name that is taken fails the start and spares the log, and is free with the proof', async () => {
  const [name, file] = [newName(), join(scratch(), 'log')]
  const spec = {
    name,
    argv: node('console.log("first")'),
    graceMs: 0,
    stdio: { stdout: { file }, stderr: 'ignore' },
  }
  await using first = spawn(spec)
  await first.waitFor({ output: 'first' })
  expect(await failureOf(spawn(spec).done)).toMatchObject({
    code: 'NAME_TAKEN',
    message: expect.stringContaining(name),
  })
  expect(readFileSync(file, 'utf8')).toBe('first\n')
  await first[Symbol.asyncDispose]()
  for (let round = 0; round < 5; round++) {
    await using next = spawn(spec)
    await next.started
  }
})

test('a start that fails leaves no tree, and the name free', async () => {
  const name = newName()
  expect((await failureOf(spawn({ name, argv: ['no-such-program'] }).done)).code).toBe('ENOENT')
  expect(await attach(name)).toBeUndefined()
  await using tree = spawn({ name, argv: node(''), graceMs: 0 })
  expect(await tree.started).toBeGreaterThan(0)
})

test('a name does not release a tree, and attaching does not adopt one', async () => {
  const name = newName()
  const owner = startHost(
    `console.log(await sk.spawn(${JSON.stringify({ name, argv: node(''), graceMs: 0 })}).started)`,
  )
  const pid = Number(await owner.line())
  expect(await inHost(`console.log((await sk.attach('${name}')).pid)`)).toBe(pid)
  const runtime = ownRuntime()
  await runtime.attach(name)
  await runtime.dispose()
  const tree = await attach(name)
  expect((await tree.processes())[0].pid).toBe(pid)

  owner.child.kill('SIGKILL')
  expect([await tree.waitForExit(), exists(pid)]).toEqual([true, false])
})

test('the first handle sees what an attached process does, even if that exits at once', async () => {
  const name = newName()
  await using first = spawn({ name, argv: node(''), graceMs: 0 })
  await inHost(`(await sk.attach('${name}')).terminate(); console.log(1); process.exit()`)
  expect(await first.waitForExit()).toBe(true)

  await using second = spawn({ name, argv: node('') })
  const tree = await attach(name)
  tree.kill('SIGKILL')
  expect(await tree.exited).toEqual({ exitCode: null, signal: 'SIGKILL' })
  expect(await second.waitForExit()).toBe(true)
})

test('a name is data', async () => {
  const names = ['../../escape', '/', 'CON', 'a\0b\n"', 'A', 'a', '😀'.repeat(200)]
  const trees = names.map((name) => spawn({ name, argv: [process.execPath, '-e', ''] }))
  await Promise.all(trees.map((tree) => tree.waitForExit()))
  expect(await Promise.all(names.map(async (name) => (await attach(name)).pid))).toEqual(
    trees.map(({ pid }) => pid),
  )
  expect(names.map((name) => existsSync(recordOf(name)))).not.toContain(false)
  expect(readdirSync(join(folder, '..'))).toEqual(['n'])
  for (const name of ['', 'x'.repeat(201), '\ud800', 1]) {
    expect(() => spawn({ name, argv: ['any'] })).toThrow(/^name must be/)
    expect((await failureOf(attach(name))).message).toMatch(/^name must be/)
  }
})

test('the command lists a tree, and stops it', async () => {
  const name = 'web\u001B[2J'
  const cli = (...args) =>
    promisify(execFile)(process.execPath, [
      join(stage, 'node_modules/spawnkeep/dist/cli.cjs'),
      ...args,
    ]).catch((error) => error)
  await using tree = spawn({ name, argv: node(''), graceMs: 0 })
  const pid = await tree.started
  expect((await cli('list')).stdout).toMatch(
    new RegExp(`^NAME +STATE[^]*\n"web\\\\u001b\\[2J" +alive +${pid} `),
  )
  expect(JSON.parse((await cli('list', '--json')).stdout).at(-1)).toMatchObject({ name, pid })
  expect([(await cli('stop', name)).stdout, exists(pid)]).toEqual([expect.stringContaining('is gone'), false])
  expect(await cli('stop', 'nobody')).toMatchObject({
    code: 1,
    stderr: 'spawnkeep: no tree has the name nobody\n',
  })
  expect((await cli('stop')).code).toBe(2)
})
