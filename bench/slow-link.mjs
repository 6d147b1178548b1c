// A carrier to a local shell that delays each direction, and keeps a count of its bytes in a file.

import { spawn } from 'node:child_process'
import { openSync, writeSync } from 'node:fs'

const [delayMs, countFile] = process.argv.slice(2)
const shell = spawn('sh', { stdio: ['pipe', 'pipe', 'inherit'] })
const count = openSync(countFile, 'w')
let bytes = 0

/** @type {(work: () => unknown) => unknown} */
const later = (work) => (Number(delayMs) > 0 ? setTimeout(work, Number(delayMs)) : work())

for (const [from, to] of [
  [process.stdin, shell.stdin],
  [shell.stdout, process.stdout],
]) {
  to.on('error', () => process.exit())
  from.on('end', () => later(() => to.end()))
  from.on('data', (chunk) => {
    writeSync(count, String((bytes += chunk.length)), 0)
    later(() => to.write(chunk))
  })
}
