// `run` as a script uses it: checked, never cut short silently, and fed from a stream.

import { PassThrough, Readable } from 'node:stream'
import { CommandError } from 'spawnkeep'
import { expect, test } from 'vitest'
import { actor, actorsIn, CAT, survivorsIn } from '../support/actors.ts'
import { digest, failureOf, scratch, sequence } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

const run = (script, spec) => place.runtime.run({ argv: actor(script), timeoutMs: 25_000, ...spec })

test('check rejects with the command, its end, its stderr and the whole result', async () => {
  expect((await run("print('fine')", { check: true })).stdout).toBe('fine')
  const error = await failureOf(
    run("print('out'); warn('\\x1b[31mbo' + 'om\\n'); process.exit(3)", { check: true }),
  )
  expect(error).toBeInstanceOf(CommandError)
  expect(error).toMatchObject({
    code: 'COMMAND_FAILED',
    result: { exitCode: 3, stdout: 'out', endedBy: 'exit' },
  })
  expect(error.message).toMatch(/node[^]* exited with code 3\n\nThe end of its stderr:\nboom$/)
})

test('check rejects an exit with 0 that the command was asked for', async () => {
  const [cwd, controller] = [scratch(), new AbortController()]
  const spec = { cwd, check: true, signal: controller.signal, graceMs: 20_000 }
  const failure = failureOf(run('onStop(() => process.exit(0)); await idle()', spec))
  await actorsIn(cwd, 1)
  controller.abort()
  expect(await failure).toMatchObject({
    code: 'COMMAND_FAILED',
    message: expect.stringContaining('was aborted'),
    result: { exitCode: 0, endedBy: 'abort' },
  })
})

test("overflow: 'fail' says that the cap was passed, where a marker would break the parse", async () => {
  const script = "print(JSON.stringify('x'.repeat(349_998)))"
  expect(await failureOf(run(script, { overflow: 'fail' }))).toMatchObject({
    code: 'OUTPUT_LIMIT',
    result: { endedBy: 'output', truncated: true },
  })
  expect(JSON.parse((await run(script, { overflow: 'fail', maxBytes: 350_000 })).stdout)).toHaveLength(
    349_998,
  )
})

test.for([
  { encoding: 'buffer', maxBytes: 100 },
  { overflow: 'fail', maxLines: 5 },
  { overflow: 'fail', plain: true, maxBytes: 100 },
])('an overflow ends the tree: %j', async (spec) => {
  const cwd = scratch()
  const error = await failureOf(run('signIn(); count(1, 2000); await idle()', { cwd, ...spec }))
  expect([error.code, error.result.endedBy, survivorsIn(cwd)]).toEqual(['OUTPUT_LIMIT', 'output', []])
})

test('streamed input arrives whole, from a generator that reuses its buffer or from a stream', async () => {
  const whole = sequence(400_000)
  async function* pieces() {
    const buffer = Buffer.alloc(5000)
    for (let at = 0; at < whole.length; at += buffer.length)
      yield buffer.subarray(0, whole.copy(buffer, 0, at))
  }
  for (const input of [pieces(), Readable.from([whole.subarray(0, 9).toString(), '', whole.subarray(9)])]) {
    const { stdout } = await run('', { argv: CAT, input, encoding: 'buffer', maxBytes: whole.length })
    expect(digest(stdout)).toBe(digest(whole))
  }
})

test('an input that never ends is closed when the command has finished', async () => {
  const closed = {}
  const finished = new Promise((resolve) => (closed.resolve = resolve))
  async function* endless() {
    try {
      for (;;) yield 'y\n'
    } finally {
      closed.resolve()
    }
  }
  const silent = new PassThrough()
  for (const input of [endless(), silent]) expect((await run('', { input })).exitCode).toBe(0)
  await finished
  expect(silent.destroyed).toBe(true)
})

test('an input that fails ends the command, which never sees an end of file', async () => {
  const [cwd, seen] = [scratch(), []]
  async function* failing() {
    yield 'half'
    await actorsIn(cwd, 1)
    throw new Error('the source broke')
  }
  const spec = { cwd, input: failing(), graceMs: 300, onOutput: (piece) => seen.push(piece) }
  const error = await failureOf(
    run("onStop(() => {}); signIn(); consume(() => {}); print('committed')", spec),
  )
  expect([error.message, seen, survivorsIn(cwd)]).toEqual(['the source broke', [], []])
})
