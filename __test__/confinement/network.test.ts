// A private network, and the ways out of it. The gateway's own tests cover which addresses the proxy refuses.

import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { capabilities, createRuntime, run, spawn } from 'spawnkeep'
import { beforeEach, expect, onTestFinished, test } from 'vitest'
import { actor } from '../support/actors.ts'
import { exchange, folderWith, isBrokered, serve } from '../support/confinement.ts'
import { bash, inHost, scratch } from '../support/index.ts'

let can
beforeEach(async ({ skip }) =>
  skip(!(can ??= (await capabilities()).confine).privateNetwork && !process.env.CI),
)

/** With this, a client sends even its requests for the loopback to the proxy. */
const ALL_BY_PROXY = { NO_PROXY: '', no_proxy: '' }

const inside = (script, network, env) => run({ argv: bash(script), cwd: '/', confine: { network }, env })

test("a command can call its own server, and cannot reach the machine's", async () => {
  const port = await serve()
  const script = `from socket import *
print(socket().connect_ex(('127.0.0.1', ${port})) == 0, [name for _, name in if_nameindex()])
server = create_server(('127.0.0.1', ${isBrokered ? 0 : port})); print(socket().connect_ex(server.getsockname()) == 0)
try: socket(AF_VSOCK)
except PermissionError: print('refused')`
  const { stdout } = await run({ argv: ['/usr/bin/python3', '-c', script], confine: { network: {} } })
  expect(stdout).toMatch(/^False \['lo'.*\]\nTrue\nrefused\n$/)
})

test('ss lists its own server', async () => {
  const script = `python3 -c 'import os, socket; server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True); os.system("ss -Hltn")'`
  const { stdout, stderr } = await inside(script, {})
  expect([stdout, stderr]).toEqual([expect.stringMatching(/^(\d+)\n[^]*127\.0\.0\.1(%lo)?:\1 /), ''])
})

test('hostPorts leads to those ports of the machine, and to no other', async () => {
  const [listed, other] = [await serve(), await serve()]
  const script = `curl -s 127.0.0.1:${listed} localhost:${listed}; curl -s 127.0.0.1:${other}; echo " $?"`
  expect((await inside(script, { hostPorts: [listed, listed] })).stdout).toBe('hellohello 7\n')
})

test('the proxy passes on what is listed, as plain HTTP or in a tunnel, and lists what it refuses', async () => {
  let strays = 0
  const [listed, other] = [await serve(), await serve((_, response) => response.end(`${strays++}`))]
  const script = `for how in --basic --proxytunnel; do
      curl -s $how localhost:${listed} localhost:${other} 127.0.0.1:${listed} | cut -c1-15
    done; curl -s --noproxy '*' localhost:${listed}; echo $?`
  const result = await inside(script, { domains: [`LocalHost:${listed}`] }, ALL_BY_PROXY)
  expect([result.stdout, strays]).toEqual([`hellospawnkeep:\nspawnkeep: 127.\nhello\n7\n`, 0])
  expect(result.refusedConnections).toEqual([
    { host: 'localhost', port: other },
    { host: '127.0.0.1', port: listed },
  ])
})

test('a handle lists the first 100 refusals, while it runs and afterwards', async () => {
  const port = await serve()
  const handle = spawn({
    argv: bash(`curl -s -o /dev/null 'n[1-120].localhost:${port}'; echo asked; exec sleep 25`),
    env: ALL_BY_PROXY,
    confine: { network: { domains: [] } },
    stdio: { stdout: { maxBytes: 99_999 } },
  })
  await handle.waitFor({ output: 'asked' })
  const expected = Array.from({ length: 100 }, (_, index) => ({ host: `n${index + 1}.localhost`, port }))
  expect(await handle.refusedConnections()).toEqual(expected)
  await handle[Symbol.asyncDispose]()
  expect(await handle.refusedConnections()).toEqual(expected)
})

test("the proxy variables are set in both cases, and the spec's env wins", async () => {
  const script = 'echo $HTTPS_PROXY $https_proxy $http_proxy $no_proxy $NODE_USE_ENV_PROXY'
  const { stdout } = await inside(script, { domains: [], hostPorts: [] }, { http_proxy: 'mine' })
  expect(stdout).toMatch(/^(http:\/\/127\.0\.0\.1:\d+) \1 mine localhost,127\.0\.0\.1,::1 1\n$/)
})

test('a released tree keeps its way out and its masks after the host has gone', async () => {
  const { promise: called, resolve } = deferred()
  const port = await serve((request, response) => (resolve(request.url), response.end()))
  const cwd = scratch()
  const script = `for _ in {1..2000}; do [ -e go -a -z "$(cat late)" ] && break; sleep 0.01; done; curl -s "127.0.0.1:${port}/[$(cat late)]" -g`
  const spec = { argv: bash(script), cwd, confine: { hide: ['late'], network: { hostPorts: [port] } } }
  await inHost(
    `const tree = sk.spawn(${JSON.stringify(spec)}); await tree.started; await tree.release(); console.log(0)`,
  )
  folderWith({ late: 'secret', go: '' }, cwd)
  expect(await called).toBe('/[]')
})

function deferred() {
  let resolve
  return { promise: new Promise((given) => (resolve = given)), resolve }
}

test.for([
  ['a private network', (argv) => ({ argv, confine: { network: {} } })],
  [
    'bubblewrap',
    (argv) => ({ argv: ['bwrap', '--ro-bind', '/', '/', '--unshare-all', '--die-with-parent', ...argv] }),
  ],
])(
  'a port in %s is isolated, and forward leads to it and not to its namesake',
  async ([name, wrap], { skip }) => {
    skip(
      name === 'bubblewrap' &&
        !process.env.CI &&
        (await run({ argv: bash('command -v bwrap') })).exitCode !== 0,
    )
    skip(name === 'a private network' && isBrokered)
    const port = await serve()
    const script = `require('node:net').createServer((peer) => peer.end('inner')).listen(${port}); await sleep(25000)`
    const handle = spawn({ ...wrap(actor(script)), cwd: '/', graceMs: 0 })
    onTestFinished(() => handle[Symbol.asyncDispose]())
    await handle.waitFor({ port })
    expect(await handle.ports()).toMatchObject([{ port, isolated: true }])
    const forward = await handle.forward(port)
    const replies = await Promise.all(Array.from({ length: 200 }, () => exchange(forward, '')))
    expect(new Set(replies.map(String))).toEqual(new Set(['inner']))
  },
)

test(
  'npm and pip install from a mirror that is listed, and from no other',
  { timeout: 90_000 },
  async ({ skip }) => {
    skip(process.env.SPAWNKEEP_TEST_UNPRIVILEGED || process.env.SPAWNKEEP_TEST_GUEST)
    const source = folderWith({
      'package/package.json': '{ "name": "tiny", "version": "1.0.0" }',
      'tiny.py': '',
      'tiny-1.0.dist-info/METADATA': 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n',
      'tiny-1.0.dist-info/WHEEL': 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
      'tiny-1.0.dist-info/RECORD': '',
    })
    const wheel = 'tiny-1.0-py3-none-any.whl'
    execFileSync('sh', ['-c', `tar czf tiny.tgz package; python3 -m zipfile -c ${wheel} tiny.py *-info`], {
      cwd: source,
    })
    const mirror = ({ url, headers }, response) => {
      const dist = { tarball: `http://${headers.host}/tiny.tgz` }
      const versions = { '1.0.0': { name: 'tiny', version: '1.0.0', dist } }
      if (url === '/tiny')
        response.end(JSON.stringify({ name: 'tiny', 'dist-tags': { latest: '1.0.0' }, versions }))
      else if (url === '/simple/tiny/')
        response.setHeader('content-type', 'text/html').end(`<a href="/${wheel}">${wheel}</a>`)
      else if (url === '/tiny.tgz' || url === `/${wheel}`) response.end(readFileSync(source + url))
      else response.writeHead(404).end()
    }
    const [listed, other] = [await serve(mirror), await serve(mirror)]
    const installers = {
      npm: (port) =>
        `npm install tiny --prefix . --registry http://localhost:${port} --no-audit --no-update-notifier --fetch-retries 0`,
      pip: (port) =>
        `python3 -m pip install tiny --target . --index-url http://localhost:${port}/simple --retries 0 --disable-pip-version-check`,
    }
    const hasPip = (await run({ argv: ['python3', '-m', 'pip', '--version'] })).exitCode === 0
    for (const command of hasPip ? Object.values(installers) : [installers.npm]) {
      const confine = { write: ['.'], tmp: 'private', network: { domains: [`localhost:${listed}`] } }
      const env = { ...ALL_BY_PROXY, PIP_CONFIG_FILE: '/dev/null' }
      const install = (port) =>
        run({ argv: bash(command(port)), cwd: scratch(), confine, env, inheritEnv: 'minimal' })
      const [allowed, refused] = await Promise.all([install(listed), install(other)])
      expect(allowed, allowed.stderr).toMatchObject({ exitCode: 0, refusedConnections: [] })
      expect(refused).toMatchObject({ exitCode: 1, refusedConnections: [{ host: 'localhost', port: other }] })
    }
  },
)

/** Checks the rules, and starts nothing. */
const check = (confine) => createRuntime({ defaults: { confine } })

test.for(['example.com', '*.example.com:443', 'bücher.example.', '192.0.2.1:80', '::1', '[::1]:80'])(
  '%j is a domain',
  (domain) => expect(() => check({ network: { domains: [domain] } })).not.toThrow(),
)

test.for([
  '',
  '*',
  '*.',
  'a.*.com',
  'https://example.com',
  'example.com/path',
  'me@example.com',
  'a b',
  '0x7f.1',
  'a:0',
  'a:65536',
  'a:b',
])('%j is no domain', (domain) =>
  expect(() => check({ network: { domains: [domain] } })).toThrow('confine.network.domains[0] must be'),
)

test('any text is either taken as a domain, or refused with an error that names it', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a1.*:[]/@% ü\n\uD800') })
  const isAnswered = (domain) => {
    try {
      return check({ network: { domains: [domain] } }) && !/[/@%\s]|.\*/.test(domain)
    } catch (error) {
      return error.message.includes('domains[0]')
    }
  }
  fc.assert(fc.property(text, isAnswered), { seed: 1, numRuns: 1000 })
})

test.for([
  [{ network: { ports: [] } }, /confine.network has an unknown key 'ports'/],
  [{ network: [] }, /confine.network must be a plain object/],
  [{ network: { hostPorts: [0] } }, /hostPorts\[0\] must be an integer from 1/],
  [{ network: { hostPorts: Array.from({ length: 101 }, (_, index) => index + 1) } }, /at most 100/],
  [{ tmp: true }, /confine.tmp must be one of 'private'/],
  [{ signals: 'all' }, /confine.signals must be one of 'own'/],
  [{ hide: '.env' }, /confine.hide must be an array/],
])('bad rules are refused: %#', ([confine, message]) => expect(() => check(confine)).toThrow(message))
