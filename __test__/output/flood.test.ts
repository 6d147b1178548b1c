// Busy pipes are read in other ways than quiet ones. Whichever is used, the bytes are the same.

import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { run, spawn, spawnTerminal } from 'spawnkeep'
import { expect, test } from 'vitest'
import { bash, eventually, ownRuntime, scratch, sequence } from '../support/index.ts'

test('more floods at once than there are enlarged pipes, piped and collected', async () => {
  const [argv, expected] = [['seq', '500000'], sequence(500_000)]
  const piped = () => buffer(spawn({ argv }).stdout)
  const collected = async () => Buffer.from((await run({ argv, maxBytes: 8 << 20 })).stdout)
  const outputs = await Promise.all(
    Array.from({ length: 24 }, (_, index) => (index % 2 ? piped : collected)()),
  )
  expect(outputs.filter((bytes) => !bytes.equals(expected))).toHaveLength(0)
})

test('small writes that outnumber the slots of a pipe, while the event loop is blocked', async () => {
  const cwd = scratch()
  // Each pause lets the engine take one line, which then fills a slot by itself.
  const trickle = '$| = 1; for (60001..61000) { print "$_\\n"; select undef, undef, undef, 0.0002 }'
  const script = 'seq 60000; perl -e "$1"; : >written; seq 61001 400000'
  const handle = spawn({ argv: bash(script, trickle), cwd, timeoutMs: 20_000 })
  const [cell, deadline] = [new Int32Array(new SharedArrayBuffer(4)), Date.now() + 20_000]
  while (!existsSync(`${cwd}/written`) && Date.now() < deadline) Atomics.wait(cell, 0, 0, 5)
  expect((await buffer(handle.stdout)).equals(sequence(400_000))).toBe(true)
})

test('a flood through a terminal', async () => {
  const terminal = await spawnTerminal({ argv: bash('stty -opost; seq 500000') })
  expect((await buffer(terminal.output)).equals(sequence(500_000))).toBe(true)
})

test('quiet commands that once were floods leave the enlarged pipes to a new one', async () => {
  const runtime = ownRuntime()
  // At each line of input it floods, and then reports the size of its stdout's pipe.
  const script = '$| = 1; alarm 25; while (<STDIN>) { print "x" x $_; warn fcntl(STDOUT, 1032, 0) . "\\n" }'
  const start = () => {
    const stdio = { stdin: 'pipe', stdout: { maxBytes: 0 } }
    const handle = runtime.spawn({ argv: ['perl', '-e', script], stdio })
    return async (bytes) => (handle.stdin.write(`${bytes}\n`), Number((await once(handle.stderr, 'data'))[0]))
  }
  const earlier = Array.from({ length: 8 }, start)
  for (const pipeSizeAfter of earlier)
    await eventually(async () => expect(await pipeSizeAfter(600_000)).toBe(1 << 20))
  const newcomer = start()
  await eventually(async () => expect(await newcomer(600_000)).toBe(1 << 20))
})
