// An E2B runtime leaves a paused sandbox alone, does not take a 404 for proof, and uses the newer SDK's features.

import { once } from 'node:events'
import { e2b } from 'spawnkeep/remote'
import { describe, expect, onTestFinished, test } from 'vitest'
import { sandboxAt, startE2b } from '../support/e2b-server.mjs'
import {
  emptied,
  eventually,
  failureOf,
  inHost,
  livingIn,
  nodes,
  ownRuntime,
  repository,
  scratch,
} from '../support/index.ts'

async function startServer() {
  const home = scratch()
  const server = await startE2b(home)
  onTestFinished(() => server.stop())
  return { ...server, home }
}

async function setUp(options) {
  const server = await startServer()
  const sandbox = await sandboxAt(server.url)
  const runtime = ownRuntime({ transport: e2b(sandbox, options) })
  /** Resolves once the server has had two more of these. The runtime has then acted on the first one's answer. */
  async function twoMore(kind) {
    const before = server.counts[kind]
    await eventually(() => expect(server.counts[kind]).toBeGreaterThanOrEqual(before + 2))
  }
  /** Lets a runtime that has been disposed of ask the API once more, and act on the answer. */
  async function catchUp() {
    for (let trip = 0; trip < 4; trip++) await sandbox.getInfo()
  }
  /** Pauses it between two heartbeats, when no request can be on its way. */
  async function pause() {
    await eventually(() => expect(server.streams()).toEqual([]))
    await new Promise((resolve) => (server.faults.onLookup = () => resolve((server.faults.paused = true))))
    server.faults.onLookup = undefined
  }
  return { ...server, runtime, pause, twoMore, catchUp }
}

describe('a paused sandbox', () => {
  test('is not woken by an idle runtime, but is by its next command', async () => {
    const { runtime, counts, pause, processes } = await setUp({ leaseMs: 2400 })
    await runtime.run({ argv: ['true'] })
    await pause()
    // The far side leaves once a whole lease has passed without a heartbeat.
    await eventually(() => expect(processes.size).toBe(0))
    expect(counts.wakes).toBe(0)
    expect([(await runtime.run({ argv: ['true'] })).exitCode, counts.wakes]).toEqual([0, 1])
  })

  test('is not woken by dispose', async () => {
    const { runtime, counts, faults, streams, catchUp } = await setUp()
    await runtime.run({ argv: ['true'] })
    await eventually(() => expect(streams()).toEqual([]))
    faults.paused = true
    await runtime.dispose()
    await catchUp()
    expect(counts.wakes).toBe(0)
  })

  test('keeps its trees through a pause that is shorter than the lease', async () => {
    const { runtime, faults, streams, twoMore } = await setUp()
    const handle = runtime.spawn({ argv: ['cat'], stdio: { stdin: 'pipe', stdout: { maxBytes: 99 } } })
    await handle.started
    handle.unref()
    await eventually(() => expect(streams()).toEqual([]))
    faults.paused = true
    handle.stdin.end('sent during the pause')
    await twoMore('lookups')
    expect(faults.paused).toBe(true)
    faults.paused = false
    await handle.done
    expect(handle.collected.stdout.snapshot().text).toBe('sent during the pause')
  })

  test('is not woken for a tree that nobody waits for, which is lost after the lease', async () => {
    const { runtime, counts, faults } = await setUp({ leaseMs: 2400 })
    const cwd = scratch()
    const handle = runtime.spawn({ argv: ['sleep', '40'], cwd })
    await handle.started
    handle.unref()
    // A request that is already on its way can still wake it, so it is paused again at each lookup.
    faults.onLookup = () => Object.assign(faults, { paused: true }).mute()
    expect(await failureOf(handle.done)).toMatchObject({
      code: 'TRANSPORT_LOST',
      message: expect.stringContaining('the sandbox is paused'),
    })
    const { requests } = counts
    await emptied(cwd)
    expect([faults.paused, counts.requests]).toEqual([true, requests])
  })
})

test('an unused link ends, but one with a spill file stays', async () => {
  const [plain, spilled] = [await setUp({ leaseMs: 3000 }), await setUp({ leaseMs: 3000 })]
  await spilled.runtime.run({ argv: ['seq', '99'], maxBytes: 9, spill: { maxBytes: 999 } })
  await plain.runtime.run({ argv: ['true'] })
  await eventually(() => expect(plain.processes.size).toBe(0))
  const { requests } = plain.counts
  await spilled.twoMore('requests')
  expect([plain.counts.requests, spilled.processes.size]).toEqual([requests, 1])
  expect((await plain.runtime.run({ argv: ['true'] })).exitCode).toBe(0)
})

describe('a 404 from the API', () => {
  async function startTree() {
    const server = await setUp()
    const handle = server.runtime.spawn({ argv: ['cat'], stdio: { stdin: 'pipe' } })
    await handle.started
    return { ...server, handle }
  }

  test('that passes does not end the link, even during an outage', async () => {
    const { handle, faults } = await startTree()
    Object.assign(faults, { unreachable: true, spurious404s: 2 }).drop()
    await eventually(() => expect(faults.spurious404s).toBeLessThan(0))
    faults.unreachable = false
    handle.stdin.end()
    expect(await handle.done).toEqual({ exitCode: 0, signal: null })
  })

  test('is no proof while the sandbox still answers', async () => {
    const { handle, faults, processes } = await startTree()
    faults.gone = true
    for (const child of processes.values()) child.kill('SIGKILL')
    expect((await failureOf(handle.waitForExit())).code).toBe('TRANSPORT_LOST')
  })
})

test.for(['Start', 'files'])('dispose during the %s request drops it, and nothing follows', async (step) => {
  const { runtime, faults, counts, home, catchUp } = await setUp()
  let abandoned
  faults.delay = (path, response) => path.endsWith(step) && (abandoned = once(response, 'close'))
  const query = failureOf(runtime.capabilities())
  await eventually(() => expect(abandoned).toBeDefined())
  const { starts } = counts
  await runtime.dispose()
  await abandoned
  await catchUp()
  expect([(await query).code, counts.starts, counts.uploads, livingIn(home)]).toEqual([
    'DISPOSED',
    starts,
    0,
    [],
  ])
})

test('an SDK that is too old is refused by name', async () => {
  const sandbox = await sandboxAt((await startServer()).url)
  const { headers } = sandbox.connectionConfig
  headers['User-Agent'] = headers['User-Agent'].replace(/[\d.]+$/, '2.9.0')
  expect(() => e2b(sandbox)).toThrow('needs e2b 2.52.0 or later, but this project has 2.9.0')
})

// This SDK needs Node 22.
describe('with the newer SDK', () => {
  const echo = (url, size) =>
    inHost(
      `
      import { randomBytes } from 'node:crypto'
      import { buffer } from 'node:stream/consumers'
      import { e2b } from 'spawnkeep/remote'
      import { Sandbox } from '${repository}__test__/hosts/node_modules/e2b-latest/dist/index.mjs'
      import { sandboxAt } from '${repository}__test__/support/e2b-server.mjs'
      const runtime = sk.createRuntime({ transport: e2b(await sandboxAt('${url}', Sandbox)) })
      const data = randomBytes(${size})
      const echoed = await buffer(runtime.spawn({ argv: ['cat'], stdio: { stdin: { data } } }).stdout)
      console.log(echoed.equals(data))`,
      { path: nodes.at(-1).path },
    )

  test('output needs one stream, and the host exits by itself', async () => {
    const { url, counts } = await startServer()
    expect(await echo(url, 6 << 20)).toBe(true)
    expect(counts).toMatchObject({ connects: 0, discarded: 0 })
    expect(counts.largestStream).toBeGreaterThan(6 << 20)
  })

  test('a stream that is cut and input that is repeated lose nothing', async () => {
    const { url, counts, faults } = await startServer()
    Object.assign(faults, { repeatEvery: 3, cutAfterBytes: 900_000 })
    expect(await echo(url, 4 << 20)).toBe(true)
    expect([counts.inputs > 3, counts.connects > 2]).toEqual([true, true])
  })
})
