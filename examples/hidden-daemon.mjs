// A command hides a daemon that will not stop when asked, and floods its output. Neither gets the better of us.

import { execFileSync } from 'node:child_process'
import { run } from 'spawnkeep'

const inBash = `
  (trap '' TERM; setsid sleep 60 &)
  seq 20000000
`
// macOS and Windows have no setsid. A detached process leaves its session, or its console, in the same way.
const inNode = `
  const daemon = "process.on('SIGTERM', () => {}); setTimeout(() => {}, 60000)"
  child_process.spawn(process.execPath, ['-e', daemon], { detached: true, stdio: 'ignore' }).unref()
  for (let n = 0; n < 2e7; n += 1e4) console.log(Array.from({ length: 1e4 }, (_, i) => n + i + 1).join('\\n'))
`
const argv = process.platform === 'linux' ? ['bash', '-c', inBash] : [process.execPath, '-e', inNode]
const result = await run({ argv, maxBytes: 40, graceMs: 200 })

console.log(result.stdout)
console.log(`exit code ${result.exitCode}, ${result.output.stdout.totalBytes} bytes of output`)
for (const { pid, argv: words } of result.leftovers) {
  console.log(
    `it left "${words.join(' ')}" (pid ${pid}), which is now ${isAlive(pid) ? 'STILL ALIVE' : 'proven gone'}`,
  )
}

/** Asks the operating system. Signal 0 delivers nothing. */
function isAlive(pid) {
  try {
    process.kill(pid, 0)
    // On macOS, a dead orphan stays in the table as a zombie until launchd has collected it.
    return process.platform !== 'darwin' || !execFileSync('ps', ['-o', 'stat=', '-p', `${pid}`]).includes('Z')
  } catch {
    return false
  }
}
