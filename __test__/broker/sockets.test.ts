// What the broker makes of calls on sockets. Every server is the test's own.

import { once } from 'node:events'
import { createSocket } from 'node:dgram'
import { chmodSync } from 'node:fs'
import { createServer } from 'node:net'
import { networkInterfaces } from 'node:os'
import { expect, onTestFinished, test } from 'vitest'
import { describeBroker } from '../support/broker.ts'
import { exchange, serve } from '../support/confinement.ts'
import { bash, failureOf } from '../support/index.ts'

const PRELUDE = `from socket import *
import errno
def says(*attempts):
  for attempt in attempts:
    try: attempt(); print('ok', end=' ')
    except OSError as error: print(errno.errorcode[error.errno], end=' ')
def call(address, family=AF_INET): return lambda: socket(family).connect(address)
`

async function listen(path) {
  const server = createServer((peer) => peer.on('error', () => {}).end('outer')).listen(path)
  onTestFinished(() => void server.close())
  await once(server, 'listening')
  chmodSync(path, 0o777)
}

describeBroker('the broker', ({ runtime, project }) => {
  async function python(script, confine, cwd) {
    const { stdout, stderr } = await runtime.run({ argv: ['python3', '-c', PRELUDE + script], confine, cwd })
    return (stdout + stderr).trim()
  }

  test('reaches the listed ports, and no other port of the machine under any of its addresses', async () => {
    const [listed, other] = [await serve(), await serve(undefined, '::')]
    const script = `says(*(call((host, port), AF_INET6 if ':' in host else AF_INET)
      for port in (${listed}, ${other}) for host in ('127.0.0.1', '0.0.0.0', '::ffff:127.0.0.1')),
      call(('127.0.0.2', ${other})), call(('::1', ${other}), AF_INET6))`
    expect(await python(script)).toBe('ok '.repeat(8).trim())
    expect(await python(script, { network: { hostPorts: [listed] } })).toBe(
      `ok ok ok${' ECONNREFUSED'.repeat(5)}`,
    )
  })

  test('refuses every other way to send a packet, and to share the port of a server outside', async () => {
    const port = await serve()
    const script = `says(lambda: socket(AF_INET, SOCK_DGRAM).bind(('127.0.0.1', 0)), lambda: socket(AF_INET, SOCK_STREAM, 262),
      lambda: socket(AF_UNIX, SOCK_DGRAM), lambda: socketpair(AF_UNIX, SOCK_RAW),
      lambda: socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', ${port})), lambda: socket().setsockopt(0, IP_OPTIONS, b''),
      lambda: socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b''))
shared = socket(); shared.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1); print(shared.getsockopt(SOL_SOCKET, SO_REUSEPORT))`
    expect(await python(script, { network: {} })).toBe('EACCES EACCES EACCES EACCES ENOTSUP EPERM EPERM 0')
  })

  test('gives a pair of datagram sockets, which reach only each other', async () => {
    const script = `outer = '\\0outer'; one, other = socketpair(AF_UNIX, SOCK_DGRAM)
one.send(b'a'); one.sendto(b'b', outer); print(other.recv(9), other.recv(9), one.get_inheritable())`
    expect(await python(script, { network: {} })).toBe("b'a' b'b' False")
  })

  test('gives a UDP socket that can be connected, and can send nothing', async () => {
    const server = createSocket('udp6').bind(0)
    onTestFinished(() => void server.close())
    await once(server, 'listening')
    const script = (word) => `for family, host in (AF_INET, '127.0.0.1'), (AF_INET6, '::1'):
  udp, to = socket(family, SOCK_DGRAM), (host, ${server.address().port})
  says(lambda: udp.sendto(b'${word}', to), lambda: udp.sendto(b'${word}', MSG_MORE, to), lambda: udp.connect(to), lambda: udp.send(b''))`
    const first = once(server, 'message')
    expect(await python(script('inner'), { network: {} })).toBe('EPIPE EPIPE ok EPIPE EPIPE EPIPE ok EPIPE')
    await python(script('outer'))
    expect(String((await first)[0])).toBe('outer')
  })

  test("keeps a tree's server, and its calls, off the machine's other addresses", async ({ skip }) => {
    const own = Object.values(networkInterfaces())
      .flat()
      .find(({ internal, family }) => !internal && family === 'IPv4')
    skip(!own)
    const script = `server = create_server(('', 0)); port = server.getsockname()[1]
says(call(('${own.address}', port)), lambda: socket().bind(('${own.address}', 0))); print(flush=True)
while True: server.accept()[0].send(b'inner')`
    const handle = runtime.spawn({
      argv: ['python3', '-c', PRELUDE + script],
      confine: { network: {} },
      stdio: { stdout: { maxBytes: 99 } },
      timeoutMs: 25_000,
    })
    onTestFinished(() => handle[Symbol.asyncDispose]())
    const { port } = await handle.waitFor({ port: true })
    await handle.waitFor({ output: 'ENETUNREACH EADDRNOTAVAIL' })
    expect(String(await exchange(await handle.forward(port), ''))).toBe('inner')
    expect((await failureOf(exchange({ address: own.address, port }, ''))).code).toBe('ECONNREFUSED')
  })

  test('leads to the proxy, which follows a new list of domains', async () => {
    const port = await serve()
    await using confine = await runtime.createConfinement({ network: { domains: [] } })
    const fetch = () => runtime.run({ argv: bash(`curl -sf --noproxy '' localhost:${port}`), confine })
    expect(await fetch()).toMatchObject({ stdout: '', refusedConnections: [{ host: 'localhost', port }] })
    await confine.setDomains([`localhost:${port}`])
    expect(await fetch()).toMatchObject({ stdout: 'hello', refusedConnections: [] })
  })

  test("lets a session's later call reach an earlier call's servers, and no other session", async () => {
    const cwd = await project()
    const confine = await runtime.workspacePolicy(cwd)
    await using one = await runtime.createShellSession({ cwd, confine })
    await using other = await runtime.createShellSession({ cwd, confine })
    const server = `const serve = (at, then) => http.createServer((_, reply) => reply.end("up ")).listen(at, then)
      serve("socket", () => serve(0, function () { fs.writeFileSync("port", "" + this.address().port) })); setTimeout(process.exit, 25000)`
    await one.run(`node -e '${server}' &>/dev/null & until [ -s port ]; do sleep 0.02; done`)
    const script = 'curl -s localhost:$(cat port); curl -s --unix-socket socket localhost'
    expect([(await one.run(script)).stdout, (await other.run(script)).stdout]).toEqual(['up up ', ''])
  })

  test('refuses a socket that is hidden or was made outside, even under the name of its own', async () => {
    const cwd = await project()
    await Promise.all(['outer', 'hidden'].map((name) => listen(`${cwd}/${name}`)))
    const calls = `says(call('outer', AF_UNIX), call('hidden', AF_UNIX), lambda: socket(AF_INET, SOCK_DGRAM).bind(('127.0.0.1', 0)))`
    expect(await python(calls, { hide: ['hidden'] }, cwd)).toBe('ok ECONNREFUSED ok')
    const swap = `own = socket(AF_UNIX); own.bind('own'); own.listen(); says(call('own', AF_UNIX))
import os; os.rename('outer', 'own'); says(call('own', AF_UNIX))`
    expect(await python(swap, { network: {}, sockets: 'own' }, cwd)).toBe('ok EACCES')
  })

  test('makes no socket where the command may not write', async () => {
    const cwd = await project('mkdir open kept')
    const script = `says(*(lambda path=path: socket(AF_UNIX).bind(path) for path in ('open/a', 'kept/a')))`
    expect(await python(script, { write: ['open'], network: {} }, cwd)).toBe('ok EROFS')
    expect(await python(script.replaceAll('/a', '/b'), { readOnly: ['kept'] }, cwd)).toBe('ok EROFS')
  })

  test('goes on answering while a call waits for room at a server', async () => {
    const script = `import threading
for family, address in (AF_INET, ('127.0.0.1', 0)), (AF_UNIX, '\\0full'):
  server = socket(family); server.bind(address); server.listen(0)
  first = socket(family); first.connect(server.getsockname())
  threading.Timer(0.1, lambda: (socket(), server.accept())).start()
  says(call(server.getsockname(), family))`
    expect(await python(script, { network: {} })).toBe('ok ok')
  })
})
