// What can happen to an agent's tools in the soak: its session, its files and its policy.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { capabilities, createJobs } from 'spawnkeep'

/** @typedef {import('./fates.mjs').Context} Context */

/** @type {Record<string, (context: Context) => Promise<void>>} */
const ANYWHERE = {
  async 'as a remembered job'({ runtime, cwd, random }) {
    await inSession(runtime, { cwd, graceMs: random(5) }, async (session) => {
      const [jobs, isSlow] = [createJobs({ runtime }), random(2) === 0]
      const id = jobs.start('soak', session.command(`a=new; ${isSlow ? 'sleep 30' : ''}`, { remember: true }))
      await jobs.poll('soak', id, { waitMs: isSlow ? random(10) : 30_000, wakeOn: ['exit'] })
      assert.equal((await session.run('echo $a')).stdout, isSlow ? '\n' : 'new\n')
      await jobs.shutdown()
    })
  },
  async 'as a file server that is left in mid-stream'({ runtime, cwd, random }) {
    const [root, bytes] = [mkdtempSync(`${cwd}/files-`), Buffer.alloc(1 + random(3_000_000), 'x')]
    const files = await runtime.createFiles({ cwd: root })
    await files.writeFile('data', bytes)
    assert.ok(bytes.equals(await files.readFile('data')))
    const stream = files.createReadStream('data').on('error', () => {})
    if (random(2)) await once(stream, 'readable')
    await files.dispose()
    rmSync(root, { recursive: true })
  },
}

/** @type {Record<string, (context: Context) => Promise<void>>} */
const CONFINED = {
  async 'confined by workspacePolicy'({ runtime, cwd, random }) {
    const root = mkdtempSync(`${cwd}/work-`)
    writeFileSync(`${root}/.env`, 'TOKEN=dummy')
    await inSession(runtime, { cwd: root, confine: await runtime.workspacePolicy(root) }, async (session) => {
      const { stdout } = await session.run('cat .env; echo mine >file; sleep 30 >/dev/null 2>&1 &')
      assert.deepEqual([stdout, await session.files.readFile('file', 'utf8')], ['', 'mine\n'])
      await assert.rejects(session.files.readFile('.env'), { code: 'EACCES' })
      await sleep(random(3))
    })
    assert.deepEqual(readdirSync(root).toSorted(), ['.env', 'file'])
    rmSync(root, { recursive: true })
  },
  async 'confined, as its domains change'({ runtime, cwd }) {
    // The client reads only the first line, and its leaving is passed on as a reset.
    const server = createServer((peer) => peer.on('error', () => {}).end()).listen(0, '127.0.0.1')
    await once(server, 'listening')
    const target = `127.0.0.1:${server.address().port}`
    const script = `exec 3<>/dev/tcp/127.0.0.1/\${http_proxy##*:}
      printf 'CONNECT %s HTTP/1.1\\r\\n\\r\\n' "$0" >&3; read _ status _ <&3; echo $status`
    const confine = await runtime.createConfinement({ network: { domains: [] } })
    const status = async () =>
      (await runtime.run({ argv: ['bash', '-c', script, target], cwd, confine })).stdout
    assert.equal(await status(), '403\n')
    await confine.setDomains([target])
    assert.equal(await status(), '200\n')
    await Promise.all([confine.dispose(), once(server.close(), 'close')])
  },
}

/**
 * @param {import('spawnkeep').Runtime} runtime
 * @param {import('spawnkeep').ShellSessionOptions} options
 * @param {(session: import('spawnkeep').ShellSession) => Promise<void>} work
 */
async function inSession(runtime, options, work) {
  const session = await runtime.createShellSession(options)
  await work(session).finally(() => session.dispose())
}

const { confine: can } = await capabilities()
export const AGENT_FATES = { ...ANYWHERE, ...(can.hide && can.privateNetwork && CONFINED) }
