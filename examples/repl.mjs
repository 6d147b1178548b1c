// Drives a Python REPL through a terminal, and interrupts a statement that takes too long.

import { plainText, spawnTerminal } from 'spawnkeep'

const python = await spawnTerminal({
  argv: ['python3', '-q'],
  env: { TERM: 'dumb' },
  collect: { maxBytes: 65_536 },
  timeoutMs: 30_000,
})
let offset = 0

/** @returns {Promise<string>} What is printed from here to the next prompt. */
async function untilPrompt() {
  let text = ''
  for await (const read of python.collected.follow(offset)) {
    text += read.text
    offset = read.nextOffset
    if (text.endsWith('>>> ')) break
  }
  return plainText(text)
}

await untilPrompt()
await python.write('6 * 7\n')
console.log(await untilPrompt())

await python.write('import time; time.sleep(20)\n')
setTimeout(() => python.signalForeground('SIGINT'), 500)
console.log(await untilPrompt())

await python.terminate()
