// The gateway loses no bytes, keeps no places for clients that have gone, and follows a new list of domains.

import { once } from 'node:events'
import { createServer } from 'node:net'
import { createConfinement, run, spawn } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import {
  bash,
  childrenOf,
  emptied,
  eventually,
  failureOf,
  ownRuntime,
  scratch,
  seen,
  sleepersIn,
  startHost,
  stat,
} from '../support/index.ts'

async function listen(onSocket) {
  const sockets = new Set()
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.add(socket.on('error', () => {}))
    onSocket(socket)
  })
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 2048 }), 'listening')
  onTestFinished(() => {
    server.close()
    for (const socket of sockets) socket.destroy()
  })
  return server.address().port
}

/** A line of bash that opens descriptor 3 to `port`, through the proxy. */
const tunnel = (port) =>
  `exec 3<>/dev/tcp/127.0.0.1/\${HTTP_PROXY##*:}; printf 'CONNECT 127.0.0.1:${port} HTTP/1.1\\r\\n\\r\\n' >&3; read _ status _ <&3; while read line <&3 && [ \${#line} -gt 1 ]; do :; done`

const WAYS = {
  hostPorts: (port) => [{ hostPorts: [port] }, `exec 3>/dev/tcp/127.0.0.1/${port}`],
  domains: (port) => [{ domains: [`127.0.0.1:${port}`] }, tunnel(port)],
}

test.for(Object.keys(WAYS))(
  'what a command sends just before its exit all arrives, through %s',
  async (way) => {
    const sizes = []
    // It reads a little slowly, and never closes.
    const port = await listen((socket) => {
      let size = 0
      socket.on('end', () => sizes.push(size))
      socket.on('data', ({ length }) => {
        size += length
        socket.pause()
        setTimeout(() => socket.resume(), 1)
      })
    })
    const [network, open] = WAYS[way](port)
    const expected = [12_000_000, ...Array(10).fill(5)]
    for (const size of expected)
      await run({ argv: bash(`${open}; head -c ${size} /dev/zero >&3`), confine: { network }, check: true })
    await eventually(() => expect(sizes.toSorted((one, other) => other - one)).toEqual(expected))
  },
)

test('clients that have gone keep no place, even if their server never closes', async () => {
  const port = await listen((socket) => socket.on('data', () => socket.write('pong\n')))
  const script = `for i in {1..600}; do : >/dev/tcp/127.0.0.1/${port}; done; exec 3<>/dev/tcp/127.0.0.1/${port}; echo >&3; head -1 <&3`
  expect(
    (await run({ argv: bash(script), confine: { network: { hostPorts: [port] } }, timeoutMs: 20_000 }))
      .stdout,
  ).toBe('pong\n')
})

test('setDomains lets new connections through, and closes only those that it no longer allows', async () => {
  const [kept, dropped] = [
    await listen((socket) => socket.pipe(socket)),
    await listen((socket) => socket.pipe(socket)),
  ]
  const confine = await createConfinement({ network: { domains: [] } })
  onTestFinished(confine.dispose)
  const refused = await run({ argv: bash(`${tunnel(kept)}; echo $status`), confine })
  expect([refused.stdout, refused.refusedConnections]).toEqual(['403\n', [{ host: '127.0.0.1', port: kept }]])

  await confine.setDomains([`127.0.0.1:${kept}`, `127.0.0.1:${dropped}`])
  const clients = [kept, dropped].map((port) =>
    spawn({
      argv: bash(`${tunnel(port)}; echo $status; read; echo echoed >&3; head -1 <&3`),
      confine,
      stdio: { stdin: 'pipe', stdout: { maxBytes: 99 }, stderr: 'ignore' },
      timeoutMs: 20_000,
    }),
  )
  for (const client of clients) await seen(client.collected.stdout, '200')
  await confine.setDomains([`127.0.0.1:${kept}`])
  for (const client of clients) client.stdin.end('\n')
  await Promise.all(clients.map(({ done }) => done))
  expect(clients.map(({ collected }) => collected.stdout.snapshot().text)).toEqual(['200\nechoed\n', '200\n'])
})

test('setDomains needs a proxy, a sound list and a living confinement', async () => {
  const [without, confine] = [
    await createConfinement({ network: {} }),
    await createConfinement({ network: { domains: [] } }),
  ]
  expect((await failureOf(without.setDomains([]))).message).toContain('network.domains')
  expect((await failureOf(confine.setDomains(['https://example.com']))).message).toContain('domains[0]')
  await Promise.all([without.dispose(), confine.dispose()])
  expect((await failureOf(confine.setDomains([]))).code).toBe('DISPOSED')
})

/** The warden of the nursery whose keeper holds `root`, and its gateway. */
function helpersOf(root) {
  const warden = childrenOf(stat(stat(root).ppid).ppid).findLast(({ name }) => name === 'spawnkeep-ward').pid
  return { warden, gateway: childrenOf(warden)[0]?.pid }
}

test.for(['warden', 'gateway'])(
  "a killed %s ends the trees, and a session's next call names the cause",
  async (victim) => {
    const runtime = ownRuntime()
    const session = await runtime.createShellSession({ confine: { network: { domains: [] } } })
    const handle = runtime.spawn(session.command('sleep 25'))
    process.kill(helpersOf(await handle.started)[victim], 'SIGKILL')
    const lost = { code: 'KEEPER_LOST', message: expect.stringContaining('gateway') }
    expect(await failureOf(handle.done)).toMatchObject(lost)
    expect([await handle.waitForExit(), handle.endedBy]).toEqual([true, 'lost'])
    expect(await failureOf(session.run('true'))).toMatchObject(lost)
  },
)

test('a released tree ends with its warden, even after its host has gone', async () => {
  const cwd = scratch()
  const host = startHost(`
    const handle = sk.spawn({ argv: ['sleep', '25'], cwd: '${cwd}', confine: { network: {} } })
    console.log(await handle.started)
    await handle.release()`)
  const root = Number(await host.line())
  await Promise.all([host.ended, sleepersIn(cwd, 1)])
  process.kill(helpersOf(root).warden, 'SIGKILL')
  await emptied(cwd)
})
