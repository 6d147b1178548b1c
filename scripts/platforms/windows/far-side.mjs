// Offers this Linux machine as a far side to the tests under Wine, which cannot start a Linux program.
//
// It prints where to find it, as one line of JSON, and ends when its stdin does.

import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { startE2b } from '../../../__test__/support/e2b-server.mjs'

const home = mkdtempSync(join(tmpdir(), 'spawnkeep-far-side-'))
const password = randomBytes(16).toString('hex')

/** Like sshd, it gives a shell to a client that starts with the password. */
const server = createServer({ allowHalfOpen: true }, async (socket) => {
  socket.on('error', () => {})
  let given
  while ((given = socket.read(password.length)) === null) await once(socket, 'readable').catch(() => {})
  if (String(given) !== password) return socket.destroy()
  const shell = spawn('sh', {
    env: { ...process.env, XDG_CACHE_HOME: home },
    stdio: ['pipe', 'pipe', 'ignore'],
  })
  socket.pipe(shell.stdin).on('error', () => {})
  shell.stdout.pipe(socket)
  socket.on('close', () => shell.stdin.end())
}).listen(0, '127.0.0.1')
await once(server, 'listening')

const e2b = await startE2b(home)
const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
console.log(JSON.stringify({ port, password, e2b: e2b.url }))

await once(process.stdin.resume(), 'end')
await e2b.stop()
rmSync(home, { recursive: true, force: true })
process.exit()
