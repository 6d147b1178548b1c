// Starts a dev server, waits until it listens, calls it, and stops it with all that it started.
//
//   node dev-server.mjs [command...]      such as: node dev-server.mjs npx vite

import { spawn } from 'spawnkeep'

const STAND_IN = `require('node:http').createServer((_, response) => response.end('hello')).listen(0, '127.0.0.1')`
const given = process.argv.slice(2)

const server = spawn({
  argv: given.length > 0 ? given : [process.execPath, '-e', STAND_IN],
  stdio: { stdout: { maxBytes: 65_536 }, stderr: 'stdout' },
})
try {
  // Only this tree's ports count, so an older server on the usual port cannot be taken for this one.
  // If the server fails, the error quotes what it printed.
  await server.waitFor({ port: true, timeoutMs: 30_000 })

  // `localhost` can be either of two addresses, and a server often listens on only one.
  const [{ address, port }] = await server.ports()
  const host = address.includes(':')
    ? `[${address === '::' ? '::1' : address}]`
    : address.replace('0.0.0.0', '127.0.0.1')
  const response = await fetch(`http://${host}:${port}/`)
  console.log(await response.text())
} finally {
  server.terminate()
  await server.waitForExit()
  console.log('stopped')
}
