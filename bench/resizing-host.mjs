// Resizes a full 1000×1000 screen to the rows and columns in its arguments and back, and prints what that cost.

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
console.log(JSON.stringify({ ms, mebibytes: (process.resourceUsage().maxRSS * 1024 - before) / 2 ** 20 }))
await terminal.terminate()
