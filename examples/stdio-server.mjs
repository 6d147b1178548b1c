// Talks to a stdio server, such as a language or MCP server, and shuts it down politely but surely.

import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { spawn } from 'spawnkeep'

// It exits when its stdin closes, but forgets its helper.
const script = 'sleep 60 >/dev/null 2>&1 & while read -r line; do echo "pong $line"; done'
const server = spawn({ argv: ['bash', '-c', script], stdio: { stdin: 'pipe', stderr: { maxBytes: 4096 } } })

server.stdin.write('1\n')
console.log(...(await once(createInterface(server.stdout), 'line')))

server.stdin.end()
if (!(await server.waitForExit(AbortSignal.timeout(500)))) {
  console.log('still there:', (await server.processes()).map(({ argv }) => argv.join(' ')).join(', '))
  server.terminate()
  await server.waitForExit()
}
console.log(`gone, with exit code ${(await server.done).exitCode}`)
