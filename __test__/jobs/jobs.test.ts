// The job table's own rules. The conformance suite has polling.

import { createJobs } from 'spawnkeep'
import { expect, test } from 'vitest'
import { bash, eventually, failureOf, livingIn, scratch, sleepersIn } from '../support/index.ts'

const waitMs = 600_000
const sleep = { argv: ['sleep', '40'] }
const finished = (jobs, owner) =>
  eventually(() => expect(jobs.list(owner).map(({ status }) => status)).not.toContain('running'))

test("another owner's id is as unknown as one that never was", async () => {
  await using jobs = createJobs()
  const id = jobs.start('a', { ...sleep, tag: 'mine' })
  const never = await failureOf(jobs.poll('a', '0'.repeat(32)))
  expect([id, never.code]).toEqual([expect.stringMatching(/^[\da-f]{32}$/), 'UNKNOWN_JOB'])
  for (const call of [jobs.poll('b', id), jobs.stop('b', id), jobs.write('b', id, '')])
    expect(await failureOf(call)).toEqual(never)
  expect([jobs.list('a'), jobs.list('b')]).toEqual([
    [
      {
        id,
        argv: sleep.argv,
        tag: 'mine',
        status: 'running',
        pid: expect.any(Number),
        startedAt: expect.any(Number),
        exitCode: null,
      },
    ],
    [],
  ])
  await expect(jobs.write('a', id, 'x')).rejects.toThrow('stdin: true')
})

test('the limit counts running jobs, for each owner', async () => {
  await using jobs = createJobs({ maxJobs: 1 })
  jobs.start('a', { argv: ['true'] })
  await finished(jobs, 'a')
  jobs.start('a', sleep)
  jobs.start('b', sleep)
  expect(() => jobs.start('a', sleep)).toThrow(expect.objectContaining({ code: 'JOB_LIMIT' }))
})

test('each way to end has its status', async () => {
  await using jobs = createJobs()
  const result = (spec) => jobs.poll('a', jobs.start('a', spec), { waitMs })
  expect(await result({ ...sleep, timeoutMs: 10 })).toMatchObject({
    status: 'exited',
    timedOut: true,
    signal: 'SIGTERM',
  })
  expect(await result({ ...sleep, signal: AbortSignal.timeout(10) })).toMatchObject({
    status: 'stopped',
    timedOut: false,
  })
  expect(await result({ argv: bash('kill -9 $PPID; sleep 40') })).toMatchObject({
    status: 'failed',
    error: expect.stringContaining('keeper'),
  })
  const { status, error } = await result({ argv: [`/${'é/'.repeat(900)}`] })
  expect([status, error.startsWith('cannot execute'), Buffer.byteLength(error) <= 512]).toEqual([
    'failed',
    true,
    true,
  ])
})

test('stopping a finished job gives its real result', async () => {
  await using jobs = createJobs()
  const id = jobs.start('a', { argv: bash('echo out; exit 3') })
  await finished(jobs, 'a')
  expect(await jobs.stop('a', id)).toMatchObject({ status: 'exited', exitCode: 3, stdout: 'out\n' })
})

test('the cap is shared, and a quiet stream leaves its half to the other', async () => {
  await using jobs = createJobs({ maxPollBytes: 100 })
  const lengths = async (out, err) => {
    const id = jobs.start('a', { argv: bash(`printf %0${out}d 0; printf %0${err}d 0 >&2`) })
    const poll = await jobs.poll('a', id, { waitMs })
    return [...[poll.stdout, poll.stderr].map((text) => text.replace(/\n.*\n/, '').length), poll.truncated]
  }
  expect([await lengths(90, 10), await lengths(10, 500), await lengths(500, 500)]).toEqual([
    [90, 10, false],
    [10, 90, true],
    [50, 50, true],
  ])
})

test('until also searches what came before the poll, and a signal ends the wait', async () => {
  await using jobs = createJobs({ maxPollBytes: 10 })
  const cwd = scratch()
  const id = jobs.start('a', { argv: bash('seq 5000 >&2; sleep 40'), cwd })
  await sleepersIn(cwd, 1)
  expect(await jobs.poll('a', id, { until: '\n2500\n', waitMs })).toMatchObject({
    matched: true,
    truncated: true,
  })
  expect(await jobs.poll('a', id, { waitMs, signal: AbortSignal.timeout(10) })).toMatchObject({
    status: 'running',
  })
})

test('polls, stops and shutdowns that race hand the final result out exactly once', async () => {
  const calls = {
    poll: (jobs, id) => jobs.poll('a', id, { waitMs }),
    stop: (jobs, id) => jobs.stop('a', id),
    shutdown: (jobs) => jobs.shutdown('a'),
  }
  const names = Object.keys(calls)
  const orders = names
    .flatMap((a) => names.flatMap((b) => names.map((c) => [a, b, c])))
    .filter((order) => new Set(order).size > 1)
  for (const order of orders) {
    const [jobs, cwd] = [createJobs(), scratch()]
    const id = jobs.start('a', { ...sleep, cwd })
    const outcomes = await Promise.all(
      order.map((name) =>
        calls[name](jobs, id).then(
          (poll) => poll?.status,
          ({ code }) => code,
        ),
      ),
    )
    expect(
      outcomes.filter((outcome) => outcome !== undefined && outcome !== 'UNKNOWN_JOB'),
      order.join(),
    ).toEqual(['stopped'])
    if (order.includes('stop')) expect(outcomes[order.indexOf('stop')]).toBe('stopped')
    expect([jobs.list('a'), livingIn(cwd)]).toEqual([[], []])
  }
})

test("shutdown of one owner spares another's jobs", async () => {
  await using jobs = createJobs()
  const [a, b] = [scratch(), scratch()]
  jobs.start('a', { argv: bash('setsid sleep 40 & sleep 40'), cwd: a })
  jobs.start('b', { ...sleep, cwd: b })
  await Promise.all([sleepersIn(a, 2), sleepersIn(b, 1)])
  await jobs.shutdown('a')
  expect([livingIn(a).length, livingIn(b).length]).toEqual([0, 1])
})

test('uncollected results are bounded: the oldest are forgotten, and the rest keep their last poll', async () => {
  await using jobs = createJobs()
  const ids = []
  for (let index = 0; index < 70; index++) {
    ids.push(jobs.start('a', { argv: ['echo', String(index)] }))
    await finished(jobs, 'a')
  }
  expect(jobs.list('a').map(({ id }) => id)).toEqual(ids.slice(6))
  expect((await jobs.poll('a', ids[6])).stdout).toBe('6\n')
})
