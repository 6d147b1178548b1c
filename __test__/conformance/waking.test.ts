// What ends a poll's wait, and what the poll then reports.

import { createJobs } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { actor, actorsIn, dismissAfterTest, livingActors } from '../support/actors.ts'
import { eventually, failureOf, scratch, seen } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

/** Longer than a test may take, so a poll that misses its event fails. */
const waitMs = 600_000
const LEAVES_ONE =
  "daemon('await idle()', { stdio: 'ignore' }); await company(1); warn('boom\\n'); process.exit(1)"

const place = usePlace()

const start = (script, spec) => {
  const [jobs, cwd] = [createJobs({ runtime: place.runtime }), scratch()]
  onTestFinished(() => jobs.shutdown())
  const id = jobs.start('me', { argv: actor(script), cwd, graceMs: 50, ...spec })
  return { jobs, id, cwd, poll: (wait) => jobs.poll('me', id, { waitMs, ...wait }) }
}

test("wakeOn 'exit' reports a root that has failed, although its tree lives", async () => {
  const before = Date.now()
  const { jobs, id, poll } = start(LEAVES_ONE)
  expect(await poll({ wakeOn: ['exit'] })).toMatchObject({
    status: 'running',
    exitCode: 1,
    stderr: 'boom\n',
    endedBy: 'exit',
  })
  const [entry] = jobs.list('me')
  expect(entry).toMatchObject({ exitCode: 1, pid: (await jobs.get('me', id)).pid })
  expect(entry.startedAt).toSatisfy((time) => before <= time && time <= Date.now())
  expect(await jobs.stop('me', id)).toMatchObject({ status: 'stopped', exitCode: 1, endedBy: 'terminate' })
})

test("wakeOn 'exit' gives the final result if nothing is left", async () => {
  expect(await start('process.exit(2)').poll({ wakeOn: ['exit', 'prompt', 'port'] })).toMatchObject({
    status: 'exited',
    exitCode: 2,
    ports: [],
  })
})

test("wakeOn 'port' reports the ports", async () => {
  const { poll } = start('print(`${(await listen()).address().port}\\n`)')
  const woken = await poll({ wakeOn: ['port'] })
  const printed = woken.stdout || (await poll({ until: '\n' })).stdout
  expect(woken.ports).toMatchObject([{ port: Number(printed) }])
})

test.for([
  ['terminate', 0],
  ['release', 1],
  [() => 'release', 1],
])('with leftovers %s, a job ends with its root', async ([leftovers, spared]) => {
  const { poll, cwd } = start(LEAVES_ONE, { leftovers, plain: true })
  dismissAfterTest(cwd)
  expect(await poll()).toMatchObject({ status: 'exited', exitCode: 1, endedBy: 'exit', stderr: 'boom\n' })
  expect(livingActors(cwd)).toHaveLength(spared)
})

test('match has the groups, without the colours of a terminal of the given size', async () => {
  const { poll, jobs, id } = start(
    'const { show, screen } = terminal(); show(`\\x1b[1mLocal\\x1b[22m:  \\x1b[36mhttp://host:\\x1b[1m${screen.columns}\\x1b[22m/\\x1b[39m\\n`); await idle()',
    { terminal: { rows: 5, cols: 91 } },
  )
  expect((await poll({ until: /Local:\s+(\S+\/)\s/ })).match[1]).toBe('http://host:91/')
  const terminal = await jobs.get('me', id)
  expect((await terminal.screen()).lines).toEqual(['Local:  http://host:91/', '', '', '', ''])
})

test('with plain, every cut leaves whole lines, and until sees only what is new', async () => {
  const { poll, jobs, id } = start(
    "for (;;) print(Array.from({ length: 900 }, (_, i) => `\\x1b[38;5;196mFAIL\\x1b[0m ${i}\\n`).join('') + 'end\\n'), read()",
    { plain: true, stdin: true },
  )
  for (let maxBytes = 300; maxBytes < 320; maxBytes++) {
    const { stdout, truncated } = await poll({ until: 'end\n', maxBytes })
    expect(stdout).toMatch(/^FAIL 0\n(FAIL \d+\n)+\[\.\.\. \d+ bytes omitted \.\.\.\]\n(FAIL \d+\n)+end\n$/)
    expect([truncated, stdout.replace(/\[.*\n/, '').length <= maxBytes]).toEqual([true, true])
    expect(await poll({ until: 'end\n', waitMs: 0 })).toMatchObject({ matched: false, stdout: '' })
    await jobs.write('me', id, '\n')
  }
})

test('with plain, a poll shows a line that is not finished yet', async () => {
  const { poll } = start("print('10%\\r'); warn('50%\\r\\x1b[KName? '); await idle()", {
    plain: true,
    mergeStderr: true,
  })
  expect(await poll({ until: 'Name?' })).toMatchObject({ stdout: 'Name? ', stderr: '' })
})

test("a UI's reading takes nothing from polls, nor theirs from it", async () => {
  const { poll, jobs, id } = start("print('one\\n'); read(); print('two\\n')", { stdin: true })
  const { collected } = await jobs.get('me', id)
  expect((await failureOf(jobs.get('you', id))).code).toBe('UNKNOWN_JOB')
  await seen(collected.stdout, 'one')
  expect((await poll({ waitMs: 0 })).stdout).toBe('one\n')
  await jobs.write('me', id, '\n')
  expect(await poll()).toMatchObject({ status: 'exited', stdout: 'two\n' })
  expect([collected.stdout.snapshot().text, collected.stdout.readFrom(0).text]).toEqual([
    'one\ntwo\n',
    'one\ntwo\n',
  ])
})

// Each of these takes a plain `exec` minutes or longer, so a search that froze the host would time out.
test.for([/.*ready/, /(x+)+ready/])('%s does not freeze the host on a long line', async (until) => {
  const { poll, cwd, jobs, id } = start("print('x'.repeat(400_000)); await idle()")
  await actorsIn(cwd, 1)
  const { collected } = await jobs.get('me', id)
  await eventually(() => expect(collected.stdout.snapshot().totalBytes).toBe(400_000))
  let turns = 0
  const ticker = setInterval(() => turns++, 1)
  expect(await poll({ until, waitMs: 500 })).toMatchObject({ status: 'running', matched: false })
  clearInterval(ticker)
  expect(turns).toBeGreaterThan(1)
})

test('a line on which a pattern is hopeless does not hide the next one', async () => {
  const { poll } = start("print('x'.repeat(60_000) + '\\nxxready'); await idle()")
  expect((await poll({ until: /(x+)+ready/ })).match).toEqual(['xxready', 'xx'])
})

test('a slow pattern still finds its match, and is not fooled by the parts that it searches in', async () => {
  const { poll } = start("print('x'.repeat(60_000) + '!\\nserver ready on 81\\n'); await idle()")
  expect((await poll({ until: /^x{1,2000}!$|.*ready on (\d+)\n/m })).match).toEqual([
    'server ready on 81\n',
    '81',
  ])
})
