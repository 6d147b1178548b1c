// A command hides a daemon that ignores TERM, and floods its output. Neither gets the better of us.

import { existsSync } from 'node:fs'
import { run } from 'spawnkeep'

const script = `
  (trap '' TERM; setsid sleep 60 &)
  seq 20000000
`
const result = await run({ argv: ['bash', '-c', script], maxBytes: 40, graceMs: 200 })

console.log(result.stdout)
console.log(`exit code ${result.exitCode}, ${result.output.stdout.totalBytes} bytes of output`)
for (const { pid, argv } of result.leftovers) {
  console.log(
    `it left "${argv.join(' ')}" (pid ${pid}), which is now ${existsSync(`/proc/${pid}`) ? 'STILL ALIVE' : 'proven gone'}`,
  )
}
