// Checks an installed package on whatever platform this is. Copy it into the installing project.

import assert from 'node:assert/strict'
import { text } from 'node:stream/consumers'
import { capabilities, execFileSync, run, spawnTerminal } from 'spawnkeep'

// In a program that Bun has compiled, `process.execPath` is that program, which would start itself without end.
const executable = process.versions.bun === undefined ? process.execPath : 'node'
/** @type {(script: string) => string[]} */
const node = (script) => [executable, '-e', script]

// On Windows, Node itself ends a child that is not detached when its parent exits.
const result = await run({
  argv: node(`
    const options = { stdio: 'ignore', detached: process.platform === 'win32' }
    const child = child_process.spawn(process.execPath, ['-e', 'setTimeout(() => {}, 20000)'], options)
    child.unref()
    console.log(String(child.pid))`),
})
const pid = Number(result.stdout)
assert.deepEqual(
  result.leftovers.map((leftover) => leftover.pid),
  [pid],
)
// On macOS the leftover is launchd's child, and can be a zombie until launchd has collected it.
if (process.platform === 'darwin')
  assert.match((await run({ argv: ['ps', '-o', 'stat=', '-p', String(pid)] })).stdout, /^(Z|$)/)
else assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' })

const terminal = await spawnTerminal({ argv: node("console.log(process.stdout.getWindowSize().join('x'))") })
assert.match(await text(terminal.output), /80x24/)
assert.equal(execFileSync(executable, ['-p', '"hi"'], { encoding: 'utf8' }), 'hi\n')
console.log(`ok: ${(await capabilities()).containment}`)
