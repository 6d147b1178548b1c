// `forward`.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { actor } from '../support/actors.ts'
import { exchange, serve } from '../support/confinement.ts'
import { digest, eventually, failureOf, scratch } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

/** Starts a server whose `onConnection` has `peer` and `server`, and forwards to it. */
async function forwarded(onConnection) {
  const script = `const server = require('node:net').createServer({ allowHalfOpen: true }, (peer) => {
      peer.on('error', (error) => print(error.code)); ${onConnection}
    }).listen(0, '127.0.0.1'); await sleep(50000)`
  const handle = place.runtime.spawn({
    argv: actor(script),
    cwd: scratch(),
    graceMs: 0,
    stdio: { stdout: { maxBytes: 99 } },
  })
  onTestFinished(() => handle[Symbol.asyncDispose]())
  const { port } = await handle.waitFor({ port: true })
  return { handle, port, forward: await handle.forward(port) }
}

test('many half-closed connections at once each get their own bytes back, and the port closes with the tree', async () => {
  const { handle, port, forward } = await forwarded(
    "const chunks = []; peer.on('data', (chunk) => chunks.push(chunk)).on('end', () => peer.end(Buffer.concat(chunks)))",
  )
  // macOS resets what overflows a server's backlog, which holds at most 128.
  const length = process.platform === 'darwin' ? 100 : 200
  const sent = Array.from({ length }, (_, index) => randomBytes(index === 0 ? 3 << 20 : index * 10))
  const received = await Promise.all(sent.map((bytes) => exchange(forward, bytes)))
  expect(received.map(digest)).toEqual(sent.map(digest))
  expect((await failureOf(handle.forward(port, { localPort: forward.port }))).code).toBe('EADDRINUSE')
  await expect(handle.forward(0)).rejects.toThrow('port must be an integer')

  const stranger = await serve()
  expect((await failureOf(exchange(await handle.forward(stranger), 'GET / HTTP/1.0\r\n\r\n'))).code).toMatch(
    /^E/,
  )
  await handle[Symbol.asyncDispose]()
  expect((await failureOf(exchange(forward, ''))).code).toMatch(/^ECONN/)
  expect((await failureOf(handle.forward(port))).code).toBe('ESRCH')
})

test('a client that does not read holds the server back but no other command, and close resets it', async () => {
  const { handle, forward } = await forwarded(`let sent = 0, seen = -1
    const pour = () => peer.write(Buffer.alloc(1 << 20), (error) => error || (sent++, pour()))
    const timer = setInterval(() => (seen === sent ? (print('held at ' + sent + '.'), clearInterval(timer)) : (seen = sent)), 150)
    pour()`)
  const client = connect(forward.port, forward.address).on('error', () => {})
  await once(client, 'readable')
  const { match } = await handle.waitFor({ output: /held at (\d+)\./ })
  expect(Number(match[1])).toBeLessThan(64)
  expect((await place.runtime.run({ argv: actor("print('ran')") })).stdout).toBe('ran')
  await forward.close()
  await eventually(() => expect(handle.collected.stdout.snapshot().text).toMatch(/ECONNRESET|EPIPE/))
  client.destroy()
})

test('a client gets all that the server sent before its tree ended', async () => {
  const { handle, forward } = await forwarded('peer.end(Buffer.alloc(300_000), () => process.exit())')
  const client = connect({ port: forward.port, host: forward.address, allowHalfOpen: true })
  const [bytes] = await Promise.all([
    handle.waitForExit().then(() => buffer(client)),
    once(client, 'connect'),
  ])
  expect(bytes.length).toBe(300_000)
})
