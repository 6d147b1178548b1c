// A command hides a daemon that will not stop when asked, and floods its output. Neither gets the better of us.

import { run } from 'spawnkeep'

const onUnix = `
  (trap '' TERM; setsid sleep 60 &)
  seq 20000000
`
// A detached process has no console, so Ctrl-C cannot reach it.
const onWindows = `
  child_process.spawn(process.execPath, ['-e', 'setTimeout(() => {}, 60000)'], { detached: true, stdio: 'ignore' }).unref()
  for (let n = 0; n < 2e7; n += 1e4) console.log(Array.from({ length: 1e4 }, (_, i) => n + i + 1).join('\\n'))
`
const argv = process.platform === 'win32' ? [process.execPath, '-e', onWindows] : ['bash', '-c', onUnix]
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
    return process.kill(pid, 0)
  } catch {
    return false
  }
}
