import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { e2b } from 'spawnkeep/remote'
import { expect, onTestFinished, test } from 'vitest'
import { sandboxAt, startE2b } from '../support/e2b-server.mjs'
import {
  bash,
  digest,
  emptied,
  eventually,
  failureOf,
  inHost,
  livingIn,
  ownRuntime,
  repository,
  scratch,
  seen,
  sleepersIn,
  startHost,
  write,
} from '../support/index.ts'

async function setUp(options) {
  const home = scratch()
  const server = await startE2b(home)
  onTestFinished(() => server.stop())
  const sandbox = await sandboxAt(server.url)
  if (options?.leaseMs) {
    // A lease also bounds the connection, and a short one is not meant to cover the SDK's first use and an upload.
    const first = ownRuntime({ transport: e2b(sandbox) })
    await first.run({ argv: ['true'] }).finally(first.dispose)
  }
  return { ...server, home, runtime: ownRuntime({ transport: e2b(sandbox, options) }) }
}

async function startTree(runtime) {
  const cwd = scratch()
  const handle = runtime.spawn({ argv: bash('setsid sleep 40 & sleep 40'), cwd })
  await Promise.all([handle.started, sleepersIn(cwd, 2)])
  return { cwd, handle }
}

async function expectEcho(runtime, size) {
  const data = randomBytes(size)
  const handle = runtime.spawn({ argv: ['cat'], stdio: { stdin: { data } } })
  expect(digest(await buffer(handle.stdout))).toBe(digest(data))
}

const hostPrelude = (url, leaseMs) => `
  import { e2b } from 'spawnkeep/remote'
  import { sandboxAt } from '${repository}__test__/support/e2b-server.mjs'
  const runtime = sk.createRuntime({ transport: e2b(await sandboxAt('${url}'), { leaseMs: ${leaseMs} }) })`

test('handles are rotated, with the far side paused, so none grows large', async () => {
  const { runtime, counts } = await setUp()
  const data = randomBytes(24 << 20)
  const handle = runtime.spawn({ argv: ['cat', write(scratch(), 'data', data)] })
  expect(digest(await buffer(handle.stdout))).toBe(digest(data))
  expect(counts.connects).toBeGreaterThan(2)
  expect(counts.largestStream).toBeLessThan(12 << 20)
  expect(counts.discarded).toBe(0)
})

test('streams that drop in the middle of a frame lose nothing', async () => {
  const { runtime, faults, counts } = await setUp()
  faults.cutAfterBytes = 900_000
  await expectEcho(runtime, 6 << 20)
  expect(counts.connects).toBeGreaterThan(5)
})

test('reordered and repeated input is obeyed once, in order', async () => {
  const { runtime, faults } = await setUp()
  Object.assign(faults, { jitterMs: 20, repeatEvery: 2 })
  const cwd = scratch()
  await Promise.all([
    expectEcho(runtime, 3 << 20),
    (async () => {
      for (let round = 0; round < 6; round++) await runtime.run({ argv: bash(`echo ${round} >>log`), cwd })
    })(),
  ])
  expect(readFileSync(`${cwd}/log`, 'utf8')).toBe('0\n1\n2\n3\n4\n5\n')
})

test('a stream that goes silent is replaced within the lease', async () => {
  const { runtime, faults } = await setUp({ leaseMs: 3000 })
  await runtime.capabilities()
  faults.mute()
  expect((await runtime.run({ argv: ['echo', 'hi'] })).stdout).toBe('hi\n')
})

test('a failed upload is tried again, and leaves no part behind', async () => {
  const { runtime, faults, counts, home } = await setUp()
  faults.brokenUploads = 3
  expect((await failureOf(runtime.capabilities())).message).toMatch(/upload .* failed 3 times.*disk trouble/)
  faults.brokenUploads = 1
  await runtime.capabilities()
  expect(counts.uploads).toBe(5)
  expect(readdirSync(`${home}/.cache/spawnkeep-${process.getuid()}`)).toEqual([
    expect.stringMatching(/^keeper-[\da-f]{64}$/),
  ])
})

test('a short outage is bridged, with what was printed and sent during it', async () => {
  const { runtime, faults, counts } = await setUp()
  const handle = runtime.spawn({
    argv: bash('echo up; sleep .2; echo during; cat'),
    stdio: { stdin: 'pipe', stdout: { maxBytes: 99 } },
  })
  await seen(handle.collected.stdout, 'up')
  faults.unreachable = true
  faults.drop()
  handle.stdin.end('after\n')
  await eventually(() => expect(counts.discarded).toBeGreaterThan(0))
  faults.unreachable = false
  await handle.done
  expect(handle.collected.stdout.snapshot().text).toBe('up\nduring\nafter\n')
})

test('a 502 is no proof; the far side ends its trees, and the next call connects again', async () => {
  const { runtime, faults } = await setUp({ leaseMs: 1500 })
  const { cwd, handle } = await startTree(runtime)
  faults.unreachable = true
  faults.drop()
  expect((await failureOf(handle.done)).code).toBe('TRANSPORT_LOST')
  expect((await failureOf(handle.waitForExit())).code).toBe('TRANSPORT_LOST')
  await emptied(cwd)
  faults.unreachable = false
  expect((await runtime.run({ argv: ['true'] })).exitCode).toBe(0)
})

test('a sandbox that the API confirms gone is proof', async () => {
  const { runtime, faults, processes } = await setUp()
  const { cwd, handle } = await startTree(runtime)
  Object.assign(faults, { unreachable: true, gone: true }).drop()
  for (const child of processes.values()) child.kill('SIGKILL')
  expect(await failureOf(handle.done)).toMatchObject({
    code: 'TRANSPORT_LOST',
    message: expect.stringContaining('the sandbox is gone'),
  })
  expect(await handle.waitForExit()).toBe(true)
  await emptied(cwd)
})

test('a far side that dies is no proof', async () => {
  const { runtime, processes } = await setUp()
  const { cwd, handle } = await startTree(runtime)
  for (const child of processes.values()) child.kill('SIGKILL')
  expect((await failureOf(handle.waitForExit())).message).toContain('has exited')
  await emptied(cwd)
})

test('an idle link drops its stream, outlives its lease, and keeps its trees', async () => {
  const { runtime, streams, counts } = await setUp({ leaseMs: 1500 })
  const { cwd, handle } = await startTree(runtime)
  handle.unref()
  await eventually(() => expect(counts.connects).toBeGreaterThanOrEqual(2))
  expect(livingIn(cwd).length).toBeGreaterThanOrEqual(2)
  await handle[Symbol.asyncDispose]()
  await eventually(() => expect(streams()).toEqual([]))
  const { inputs, starts } = counts
  await eventually(() => expect(counts.inputs).toBeGreaterThan(inputs + 5))
  expect([(await runtime.run({ argv: ['true'] })).exitCode, counts.starts]).toEqual([0, starts])
})

test('a script exits by itself', async () => {
  const { url } = await setUp()
  expect(
    await inHost(
      `${hostPrelude(url, 30_000)}; console.log((await runtime.run({ argv: ['echo', '7'] })).stdout)`,
    ),
  ).toBe(7)
})

test('a killed host gives no EOF, so the lease ends its trees', async () => {
  const [{ url }, cwd] = [await setUp(), scratch()]
  const host = startHost(
    `${hostPrelude(url, 2000)}; runtime.spawn({ argv: ['setsid', '-w', 'sleep', '40'], cwd: '${cwd}' })`,
  )
  await sleepersIn(cwd, 1)
  host.child.kill('SIGKILL')
  await emptied(cwd)
})
