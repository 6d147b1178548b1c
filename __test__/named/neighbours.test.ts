// A named tree beside its owner, other claims of its name, and whatever else is in the folder.

import { execFileSync } from 'node:child_process'
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { attach, listNamed, run, spawn } from 'spawnkeep'
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { bash, inHost, livingIn, scratch, seen, stage, startHost } from '../support/index.ts'
import { recordIn } from '../support/records.mjs'

let folder
beforeEach(() => {
  mkdirSync((folder = `${scratch()}/n`), { mode: 0o700 })
  vi.stubEnv('SPAWNKEEP_NAMED_DIR', folder)
})

async function started(spec, sign = 'up') {
  const handle = spawn({ stdio: { stdout: { maxBytes: 99 } }, timeoutMs: 25_000, ...spec })
  onTestFinished(() => handle[Symbol.asyncDispose]())
  await seen(handle.collected.stdout, sign)
  return handle
}

test('the owner learns that another process is ending its tree, and a release waits for the end', async () => {
  const cwd = scratch()
  const owner = await started({
    name: 'web',
    argv: bash("trap 'echo asked' TERM; echo up; while :; do sleep 1; done"),
    cwd,
    graceMs: 500,
  })
  const tree = await attach('web')
  tree.terminate()
  await seen(owner.collected.stdout, 'asked')
  await owner.release()
  expect([owner.endedBy, livingIn(cwd)]).toEqual(['terminate', []])
})

test('a start that waits for a rival claim holds up nobody, and goes on when the rival gives up', async () => {
  const rival = await started({
    argv: ['flock', recordIn(folder, 'web').replace(/jsonl$/, 'draft'), 'sh', '-c', 'echo up; sleep 20'],
    graceMs: 0,
  })
  const waiting = spawn({
    name: 'web',
    argv: ['cat'],
    stdio: { stdin: { data: 'kept' }, stdout: { maxBytes: 9 } },
  })
  // A start that blocked would have failed by now.
  rival.terminate()
  await waiting.done
  expect(waiting.collected.stdout.snapshot().text).toBe('kept')
})

test('a folder or a FIFO among the records is skipped', async () => {
  mkdirSync(recordIn(folder, 'folder'))
  execFileSync('mkfifo', [recordIn(folder, 'fifo')])
  await spawn({ name: 'real', argv: ['true'] }).waitForExit()
  expect([(await listNamed()).map(({ name }) => name), await attach('fifo'), await attach('folder')]).toEqual(
    [['real'], undefined, undefined],
  )
})

test("a later release's record frees its name when its tree has ended, and is kept", async () => {
  const record = '{"version":2,"name":"web"}\n'
  writeFileSync(recordIn(folder, 'web'), record)
  expect((await spawn({ name: 'web', argv: ['true'] }).done).exitCode).toBe(0)
  const records = readdirSync(folder).filter((name) => name.endsWith('.jsonl'))
  expect(records.map((name) => readFileSync(`${folder}/${name}`, 'utf8'))).toContain(record)
})

test("a worker's own SPAWNKEEP_NAMED_DIR counts", async () => {
  await started({ name: 'web', argv: bash('echo up; sleep 20') })
  const inWorker = `require('${stage}/node_modules/spawnkeep').attach('web').then((tree) => console.log(tree !== undefined))`
  const script = `import { Worker } from 'node:worker_threads'
    new Worker(${JSON.stringify(inWorker)}, { eval: true, env: { SPAWNKEEP_NAMED_DIR: '${folder}' } })`
  expect(await inHost(script, { env: { SPAWNKEEP_NAMED_DIR: `${folder}-other` } })).toBe(true)
})

test('a forward to an attached tree keeps its script alive until it is closed', async () => {
  const code =
    "require('net').createServer((peer) => peer.end('hello')).listen(0, '127.0.0.1', () => console.log('up'))"
  const { port } = await (
    await started({ name: 'web', argv: [process.execPath, '-e', code] })
  ).waitFor({ port: true })
  const host = startHost(`
    const forward = await (await sk.attach('web')).forward(${port})
    process.once('SIGUSR2', forward.close).once('beforeExit', () => console.log('idle'))
    console.log(forward.port)`)
  const local = await host.line()
  expect((await run({ argv: bash(`cat </dev/tcp/127.0.0.1/${local}`) })).stdout).toBe('hello')
  host.child.kill('SIGUSR2')
  expect(await host.ended).toMatchObject({ code: 0, stdout: `${local}\nidle\n` })
})
