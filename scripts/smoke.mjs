// Checks an installed package on whatever platform this is. Copy it into the installing project.

import assert from 'node:assert/strict'
import { text } from 'node:stream/consumers'
import { capabilities, execFileSync, run, spawnTerminal } from 'spawnkeep'

const result = await run({ argv: ['sh', '-c', 'sleep 20 & echo $!'] })
assert.deepEqual(
  result.leftovers.map(({ pid }) => pid),
  [Number(result.stdout)],
)
const state = (await run({ argv: ['ps', '-o', 'stat=', '-p', result.stdout.trim()] })).stdout
assert.match(state, /^(Z|$)/)

const terminal = await spawnTerminal({ argv: ['stty', 'size'] })
assert.equal(await text(terminal.output), '24 80\r\n')
assert.equal(execFileSync('echo', ['hi'], { encoding: 'utf8' }), 'hi\n')
console.log(`ok: ${(await capabilities()).containment}`)
