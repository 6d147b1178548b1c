// Starts a dev server, waits for its ready line, calls it, and stops it with all that it started.

import { createJobs } from 'spawnkeep'

const server = `
  const server = require('node:http').createServer((request, response) => response.end('hello'))
  server.listen(0, '127.0.0.1', () => console.log('ready on http://127.0.0.1:' + server.address().port))
`
const jobs = createJobs()
const id = jobs.start('dev', { argv: [process.execPath, '-e', server], timeoutMs: 60_000 })
try {
  const ready = /ready on (\S+)\n/
  const { matched, stdout, stderr } = await jobs.poll('dev', id, { until: ready, waitMs: 30_000 })
  if (!matched) throw new Error(`the server did not come up: ${stderr}`)

  const response = await fetch(ready.exec(stdout)[1])
  console.log(await response.text())
} finally {
  await jobs.shutdown()
  console.log('stopped')
}
