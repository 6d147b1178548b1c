// What can happen to a confined command in the soak.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { capabilities } from 'spawnkeep'

/** @typedef {import('./fates.mjs').Context} Context */

const { confine: can } = await capabilities()

/** @type {import('spawnkeep').Confine} */
const RULES = {
  write: ['.'],
  hide: ['secret'],
  tmp: 'private',
  network: {},
  sockets: can.sockets ? 'own' : undefined,
  signals: can.signals ? 'own' : undefined,
}

/** Says its word to one client. */
const SERVER = `socket S, 2, 1, 0; bind S, pack 'SnNx8', 2, 8080, 0; listen S, 1; alarm 30; accept C, S; print C 'inner'`

/** @type {(script: string) => string[]} */
const sh = (script) => ['sh', '-c', script]

/** @type {Record<string, (context: Context) => Promise<void>>} */
const WITH_NAMESPACES = {
  async 'confined, as a secret is replaced'({ runtime, cwd }) {
    const root = mkdtempSync(`${cwd}/work-`)
    writeFileSync(`${root}/secret`, 'old')
    const argv = sh('cat secret; echo up; read _; until [ ! -s secret ]; do :; done')
    const stdio = { stdin: 'pipe', stdout: { maxBytes: 99 } }
    const handle = runtime.spawn({ argv, cwd: root, confine: RULES, stdio, timeoutMs: 30_000 })
    await handle.waitFor({ output: 'up' })
    writeFileSync(`${root}/new`, 'new')
    renameSync(`${root}/new`, `${root}/secret`)
    handle.stdin.end()
    assert.deepEqual([(await handle.done).exitCode, handle.collected.stdout.snapshot().text], [0, 'up\n'])
    await handle.waitForExit()
    rmSync(root, { recursive: true })
  },
  async 'confined, and terminated as it starts'({ runtime, cwd, random }) {
    const handle = runtime.spawn({
      argv: sh('setsid sleep 30 & sleep 30'),
      cwd,
      confine: RULES,
      graceMs: random(20),
    })
    if (random(2)) await sleep(random(8))
    handle.terminate()
    assert.equal(await handle.waitForExit(), true)
    assert.notEqual((await handle.done).signal, null)
  },
  async 'confined, and failed to start'({ runtime, cwd, random }) {
    const spec = random(2)
      ? { argv: ['/no/such'], confine: RULES }
      : { argv: ['true'], confine: { readOnly: ['none'] } }
    await assert.rejects(runtime.run({ ...spec, cwd }), { code: 'ENOENT' })
  },
  async 'confined, with ways out'({ runtime, cwd }) {
    const server = createServer((peer) => peer.end('outer\n')).listen(0, '127.0.0.1')
    await once(server, 'listening')
    const { port } = server.address()
    const script = `cat </dev/tcp/127.0.0.1/${port}; exec 3<>/dev/tcp/127.0.0.1/\${http_proxy##*:}
      printf 'CONNECT localhost:${port} HTTP/1.1\\r\\n\\r\\n' >&3; read <&3`
    const confine = { ...RULES, network: { hostPorts: [port], domains: [] } }
    const { stdout, refusedConnections } = await runtime.run({ argv: ['bash', '-c', script], cwd, confine })
    await once(server.close(), 'close')
    assert.deepEqual([stdout, refusedConnections], ['outer\n', [{ host: 'localhost', port }]])
  },
  async 'confined, and forwarded to'({ runtime, cwd }) {
    const handle = runtime.spawn({ argv: ['perl', '-e', SERVER], cwd, confine: RULES })
    await handle.waitFor({ port: 8080 })
    const { address, port } = await handle.forward(8080)
    assert.equal(await text(connect(port, address)), 'inner')
    await handle.waitForExit()
  },
  async 'in a shared confinement'({ runtime, cwd }) {
    const confine = await runtime.createConfinement({ ...RULES, write: [cwd] })
    await runtime.run({
      argv: sh('echo note >/tmp/note; exec >&- 2>&-; sleep 30 &'),
      cwd,
      confine,
      leftovers: 'keep',
    })
    assert.equal((await runtime.run({ argv: ['cat', '/tmp/note'], cwd, confine })).stdout, 'note\n')
    await confine.dispose()
  },
}

export const CONFINED_FATES = can.privateNetwork && can.tmp ? WITH_NAMESPACES : {}
