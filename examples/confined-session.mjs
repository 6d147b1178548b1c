// A confined shell session installs a package from a local mirror, runs tests, and serves a page that the host fetches.
//
// The session can write only to its project. It cannot read the project's `.env`, and the mirror is all that it can reach.

import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createShellSession, run, workspacePolicy } from 'spawnkeep'

const top = mkdtempSync(join(tmpdir(), 'confined-'))
const root = join(top, 'project')
const FILES = {
  'package/package.json': '{ "name": "greet", "version": "1.0.0" }',
  'package/index.js': 'module.exports = (name) => `hello, ${name}`',
  'project/package.json': '{ "private": true }',
  'project/.env': 'TOKEN=secret',
  'project/greet.test.js': "require('node:assert').equal(require('greet')('you'), 'hello, you')",
  'project/server.js': `require('node:http').createServer((_, reply) => reply.end(require('greet')('host'))).listen(3000)`,
}
for (const folder of ['package', 'project']) mkdirSync(join(top, folder))
for (const [name, text] of Object.entries(FILES)) writeFileSync(join(top, name), text)

// This stands in for a registry's mirror on the host's loopback.
const packed = await run({ argv: ['tar', 'cz', 'package'], cwd: top, encoding: 'buffer', check: true })
const mirror = createServer(({ url, headers }, reply) => {
  const release = { name: 'greet', version: '1.0.0', dist: { tarball: `http://${headers.host}/greet.tgz` } }
  const listing = { name: 'greet', 'dist-tags': { latest: '1.0.0' }, versions: { '1.0.0': release } }
  reply.end(url === '/greet.tgz' ? packed.stdout : JSON.stringify(listing))
}).listen(0, '127.0.0.1')
await once(mirror, 'listening')
const { port } = /** @type {import('node:net').AddressInfo} */ (mirror.address())

// For the real registry, the network would be `{ domains: ['registry.npmjs.org:443'] }`.
const confine = await workspacePolicy(root, { network: { hostPorts: [port] } })
const env = { npm_config_registry: `http://127.0.0.1:${port}`, npm_config_update_notifier: 'false' }
const session = await createShellSession({ cwd: root, confine, env })
try {
  await session.run('npm install --no-audit greet', { check: true })
  console.log(`the tests exit with ${(await session.run('node --test')).exitCode}`)
  console.log(`.env holds ${JSON.stringify((await session.run('cat .env')).stdout)}`)

  // Port 3000 is the session's own, so it does not matter what the host has there.
  await session.run('node server.js >/tmp/server.log 2>&1 & server=$!')
  const [server] = session.list()
  await server.waitFor({ port: 3000, timeoutMs: 20_000 })
  const page = await server.forward(3000)
  console.log(await (await fetch(`http://${page.address}:${page.port}/`)).text())

  // A later call is inside the same confinement, so it can stop the server.
  await session.run('kill $server', { check: true })
  await server.waitForExit()
  console.log('stopped')
} finally {
  await session.dispose()
  mirror.close()
  rmSync(top, { recursive: true })
}
