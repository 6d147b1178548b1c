// Resizes a full 1000×1000 screen to the rows and columns in its arguments and back, and prints what that cost.

import { readFileSync } from 'node:fs'
import { spawnTerminal } from 'spawnkeep'
import { time } from './measure.mjs'

const [rows, cols] = process.argv.slice(2).map(Number)
const script = 'yes "$0" | head -n 499500 | tr -d "\\n"; echo; echo END; exec sleep 30'
const terminal = await spawnTerminal({
  argv: ['sh', '-c', script, '\u001B[31mx\u001B[32my'],
  rows: 1000,
  cols: 1000,
  screen: true,
  collect: { maxBytes: 99 },
})
await terminal.waitFor({ output: 'END' })
await terminal.screen()

const before = process.memoryUsage.rss()
let ms = 0
for (const size of [
  { rows, cols },
  { rows: 1000, cols: 1000 },
])
  ms = Math.max(ms, await time(() => terminal.resize(size).then(() => terminal.screen())))
// `resourceUsage().maxRSS` outlasts an exec, so it could give the size of the process that forked this one.
const peakKib = Number(/^VmHWM:\s+(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'))[1])
console.log(JSON.stringify({ ms, mebibytes: (peakKib * 1024 - before) / 2 ** 20 }))
await terminal.terminate()
