// A host on Windows, and a far side on Linux.
//
// The Wine bench offers its own Linux as the far side, and names it in SPAWNKEEP_TEST_FAR_SIDE.

import { randomBytes } from 'node:crypto'
import { buffer, text } from 'node:stream/consumers'
import { e2b, viaCommand } from 'spawnkeep/remote'
import { describe, expect, test } from 'vitest'
import { actor } from '../support/actors.ts'
import { bash, digest, failureOf, ownRuntime, seen } from '../support/index.ts'

const farSide = JSON.parse(process.env.SPAWNKEEP_TEST_FAR_SIDE ?? 'null')

/** Like ssh, it reads its stdin and writes its stdout at the same time. */
const CARRIER = `
  const socket = require('net').connect(Number(args[0]), '127.0.0.1')
  socket.write(args[1])
  process.stdin.pipe(socket).pipe(process.stdout)
  socket.on('close', () => process.exit())`

const TRANSPORTS = {
  'a command': async () => viaCommand(actor(CARRIER, String(farSide.port), farSide.password)),
  E2B: async () => e2b(await (await import('../support/e2b-server.mjs')).sandboxAt(farSide.e2b)),
}

describe.runIf(farSide).for(Object.keys(TRANSPORTS))('through %s', (name) => {
  const connect = async () => ownRuntime({ transport: await TRANSPORTS[name]() })

  test("commands follow Linux's rules, and their bytes are exact", async () => {
    const runtime = await connect()
    expect((await runtime.capabilities()).containment).toBe('subreaper')
    expect(await runtime.resolveExecutable('/bin/sh')).toBe('/bin/sh')
    const spec = { env: { a: 'lower', A: 'upper' }, cwd: '/usr', limits: { openFiles: 50 } }
    const { stdout } = await runtime.run({
      argv: bash('echo $a $A $PWD $(ulimit -n) "$1" ${SystemRoot-none}', 'x "y"\\'),
      ...spec,
    })
    expect(stdout).toBe('lower upper /usr 50 x "y"\\ none\n')
    const data = randomBytes(2_000_000)
    const handle = runtime.spawn({ argv: ['cat'], stdio: { stdin: { data } } })
    expect(digest(await buffer(handle.stdout))).toBe(digest(data))
    expect(await text((await runtime.spawnTerminal({ argv: ['stty', 'size'] })).output)).toBe('24 80\r\n')
    expect(await failureOf(runtime.run({ argv: ['no-such-program'] }))).toMatchObject({ code: 'ENOENT' })
  })

  test('a signal that Windows has no name for arrives, and the tree ends with the proof', async () => {
    const runtime = await connect()
    const handle = runtime.spawn({
      argv: bash('setsid sleep 40 & echo $!; exec sleep 40'),
      drainMs: 0,
      stdio: { stdout: { maxBytes: 99 } },
    })
    const daemon = (await seen(handle.collected.stdout, '\n')).trim()
    const isAlive = async () =>
      (await runtime.run({ argv: ['test', '-e', `/proc/${daemon}`] })).exitCode === 0
    handle.kill('SIGUSR1')
    expect([(await handle.done).signal, await isAlive()]).toEqual(['SIGUSR1', true])
    await handle[Symbol.asyncDispose]()
    expect(await isAlive()).toBe(false)
  })
})

test('a carrier that fails is quoted, and does not hang the host', async () => {
  const runtime = ownRuntime({ transport: viaCommand(actor("warn('no route'); process.exit(255)")) })
  expect(await failureOf(runtime.run({ argv: ['true'] }))).toMatchObject({
    code: 'TRANSPORT_LOST',
    message: expect.stringMatching(/^cannot connect to [^]*no route/),
  })
})
