import { readFileSync } from 'node:fs'
import { createJobs } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { actor, actorsIn, survivorsIn } from '../support/actors.ts'
import { eventually, failureOf, scratch } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

/** Longer than a test may take, so a poll that misses its event fails. */
const waitMs = 600_000

const place = usePlace()

const table = (options) => {
  const made = createJobs({ runtime: place.runtime, ...options })
  onTestFinished(() => made.shutdown())
  return made
}

test('polls are incremental, wake on the event, and hand the result out once', async () => {
  const all = table()
  const id = all.start('me', {
    argv: actor(
      "print('rea'); await sleep(50); print([0x64, 0x79, 0xe2]); const x = read(); print([0x82, 0xac]); warn(x + '\\n'); process.exit(4)",
    ),
    stdin: true,
  })
  expect(await all.poll('me', id, { until: 'ready', waitMs })).toStrictEqual({
    status: 'running',
    exitCode: null,
    signal: null,
    stdout: 'ready',
    stderr: '',
    truncated: false,
    matched: true,
    match: ['ready'],
    endedBy: undefined,
    inputWaiting: false,
    timedOut: false,
    appeared: [],
    refusedConnections: [],
    spillPaths: {},
  })
  expect(await all.poll('me', id, { until: 'ready', waitMs: 20 })).toMatchObject({
    status: 'running',
    stdout: '',
    matched: false,
  })
  await all.write('me', id, 'hello', { end: true })
  expect(await all.poll('me', id, { waitMs })).toMatchObject({
    status: 'exited',
    exitCode: 4,
    stdout: '€',
    stderr: 'hello\n',
  })
  expect((await failureOf(all.poll('me', id))).code).toBe('UNKNOWN_JOB')
})

test('until sees what the cap drops, which is in the spill file', async () => {
  const all = table({ maxPollBytes: 100 })
  const id = all.start('me', {
    argv: actor("count(1, 900_000); print('port 81\\n'); count(1, 900_000); await sleep(40_000)"),
    spill: { maxBytes: 1e8 },
  })
  const poll = await all.poll('me', id, { until: /^port \d+$/gm, waitMs })
  expect(poll).toMatchObject({
    matched: true,
    truncated: true,
    stdout: expect.stringMatching(/^1\n2\n[^]{46}\n?\[\.\.\. \d+ bytes omitted \.\.\.\]\n[^]{50}$/),
  })
  expect(readFileSync(poll.spillPaths.stdout, 'utf8')).toContain('900000\nport 81\n')
})

test('a later poll has the head of what is new, however much came', async () => {
  const all = table({ maxPollBytes: 24 })
  const id = all.start('me', {
    argv: actor("print('old\\n'); read(); print('NEW-OUTPUT.\\n'); flood(5 << 20); print('THE-END....\\n')"),
    stdin: true,
  })
  await all.poll('me', id, { until: 'old', waitMs })
  await all.write('me', id, '\n')
  expect((await all.poll('me', id, { waitMs })).stdout).toBe(
    'NEW-OUTPUT.\n[... 5242880 bytes omitted ...]\nTHE-END....\n',
  )
})

test('a job runs while any of its tree lives, and stop gives the proof', async () => {
  const [all, cwd] = [table(), scratch()]
  const id = all.start('me', { argv: actor("daemon('await idle()', { stdio: 'ignore' })"), cwd })
  await actorsIn(cwd, 1)
  await eventually(async () =>
    expect(await all.poll('me', id)).toMatchObject({ status: 'running', exitCode: 0 }),
  )
  expect((await all.stop('me', id)).status).toBe('stopped')
  expect(survivorsIn(cwd)).toEqual([])
})

test('a job can have a terminal', async () => {
  const all = table()
  const id = all.start('me', {
    argv: actor(
      "const { show, ask } = terminal(); show('name?'); show(`\\x1b[1mhi\\x1b[0m-${ask()}\\n`); await sleep(40_000)",
    ),
    terminal: true,
  })
  await all.poll('me', id, { until: 'name?', waitMs })
  await all.write('me', id, 'you\r')
  expect((await all.poll('me', id, { until: 'hi-you', waitMs })).matched).toBe(true)
})
