// No decision of the broker's rests on memory or on a path that the command can change afterwards.

import { once } from 'node:events'
import { chmodSync, readFileSync, statSync } from 'node:fs'
import { createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { compiled, describeBroker } from '../support/broker.ts'

/** An emulated machine makes only a few such calls in a second. */
const TIMES = process.env.SPAWNKEEP_TEST_GUEST ? '10' : '300'
const UNTIL_DONE = { maxBytes: 1e7, timeoutMs: 200_000, check: true }

describeBroker('while threads keep changing the arguments', ({ home, runtime, project }) => {
  const program = compiled('changing-arguments', `${home}/.local/bin`)

  /** Resolves with the distinct things that were read. */
  async function race(cwd, words, network) {
    const confine = await runtime.workspacePolicy(cwd, { network })
    const argv = [program, ...words, TIMES]
    const { stdout } = await runtime.run({ argv, cwd, confine, ...UNTIL_DONE })
    return [...new Set(stdout.trim().split('\n'))]
  }

  async function listen(text, ...address) {
    const server = createServer((peer) => peer.on('error', () => {}).end(text)).listen(...address)
    onTestFinished(() => void server.close())
    await once(server, 'listening')
    return server
  }

  test.for(['read', 'write', 'chmod', 'unlink', 'rename', 'link'])(
    '%s never reaches a secret',
    async (call) => {
      const cwd = await project('printf open >open; printf DUMMY >.env; chmod 600 .env')
      const state = () => [readFileSync(`${cwd}/.env`, 'utf8'), statSync(`${cwd}/.env`).ctimeMs]
      const before = state()
      expect(await race(cwd, [call, 'open', '.env'])).not.toContain('DUMMY')
      expect(state()).toEqual(before)
    },
  )

  test('connect never reaches a port that is not listed', async () => {
    const servers = [await listen('open', 0, '127.0.0.1'), await listen('DUMMY', 0, '127.0.0.1')]
    let strays = 0
    servers[1].on('connection', () => strays++)
    const ports = servers.map((server) => server.address().port)
    const read = await race(await project(), ['tcp', ...ports.map(String)], { hostPorts: [ports[0]] })
    expect([read, strays]).toEqual([['open'], 0])
  })

  test("connect never reaches an outsider's socket", async () => {
    const cwd = await project()
    let strays = 0
    ;(await listen('DUMMY', `${cwd}/outer`)).on('connection', () => strays++)
    chmodSync(`${cwd}/outer`, 0o777)
    const confine = await runtime.workspacePolicy(cwd)
    const script = `net.createServer((peer) => peer.on('error', () => {}).end('open')).listen('own', () =>
      child_process.spawn('${program}', ['unix', 'own', 'outer', '${TIMES}'], { stdio: 'inherit' }).on('exit', process.exit))`
    const { stdout } = await runtime.run({ argv: ['node', '-e', script], cwd, confine, ...UNTIL_DONE })
    expect([stdout, strays]).toEqual([expect.stringMatching(/^(open\n)+$/), 0])
  })
})
