// `spawnkeep/vitest`, in a project of its own, run by a real vitest.

import { spawnSync } from 'node:child_process'
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { expect, test } from 'vitest'
import { livingIn, reapAfterTest, repository, scratch, write } from '../support/index.ts'

const FILES = {
  leaks: `describe('suite', () => {
      test('tidy', () => void execSync('true'))
      test('careless', () => void execSync('setsid sleep 41 >/dev/null 2>&1 &', { cwd }))
    })
    test('spec', () => void sk.spawn({ argv: ['sleep', '42'], cwd }))`,
  'leaks-with-fake-timers': `vi.useFakeTimers()
    beforeAll(() => void spawn('sleep', ['43'], { cwd }))
    test('nothing', () => {})`,
  'own-hook': `let child
    test('starts', () => void (child = spawn('sleep', ['44'], { cwd })))
    afterAll(async () => {
      await new Promise((resolve) => setTimeout(resolve, 500))
      expect(child.kill()).toBe(true)
    })`,
  quiet: `test('unreferenced', () => spawn('sleep', ['45'], { cwd }).unref())
    test('being ended', async () => {
      const handle = sk.spawn({ argv: ['bash', '-c', "trap '' TERM; echo; sleep 46"], cwd, graceMs: 700 })
      await handle.stdout[Symbol.asyncIterator]().next()
      handle.terminate()
    })
    test('released', () => sk.spawn({ argv: ['sleep', '47'], cwd: cwd + '/kept' }).release())
    test('about to exit', () => void spawn('sleep', ['.02'], { cwd }))`,
}

function runVitest(config, names = Object.keys(FILES)) {
  const [project, cwd] = [scratch(), scratch()]
  mkdirSync(`${cwd}/kept`)
  reapAfterTest(`${cwd}/kept`)
  mkdirSync(`${project}/node_modules`)
  symlinkSync(`${repository}node_modules/vitest`, `${project}/node_modules/vitest`)
  // A copy, as a user has: a link would lead to a folder that is not under node_modules.
  spawnSync('cp', ['-r', `${project}/../node_modules/spawnkeep`, `${project}/node_modules/`])
  write(
    project,
    'vitest.config.mjs',
    `export default ${JSON.stringify({ test: { setupFiles: ['spawnkeep/vitest'], maxWorkers: 1, ...config } })}`,
  )
  const imports =
    "import { execSync, spawn } from 'node:child_process'; import sk from 'spawnkeep'; import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'"
  for (const name of names)
    write(project, `${name}.test.mjs`, `${imports}\nconst cwd = '${cwd}'\n${FILES[name]}`)
  const args = [
    `${repository}node_modules/vitest/vitest.mjs`,
    'run',
    '--reporter=default',
    '--reporter=json',
    '--outputFile=report.json',
  ]
  const { stdout, stderr } = spawnSync(process.execPath, args, {
    cwd: project,
    encoding: 'utf8',
    timeout: 50_000,
    env: { PATH: process.env.PATH, NO_COLOR: '1' },
  })
  const { testResults } = JSON.parse(readFileSync(`${project}/report.json`, 'utf8'))
  const results = Object.fromEntries(
    testResults.map(({ name, status, message }) => [
      /([\w-]+)\.test/.exec(name)[1],
      [status, message.replace(/pid \d+/g, 'pid N')],
    ]),
  )
  return { cwd, results, output: stdout + stderr }
}

test.for(['forks', 'threads'].flatMap((pool) => [true, false].map((isolate) => ({ pool, isolate }))))(
  '%j',
  { timeout: 60_000 },
  (config) => {
    const { cwd, results, output } = runVitest(config)
    expect(results, output).toEqual({
      leaks: [
        'failed',
        'This test file leaked 2 processes, which spawnkeep has ended:\n  pid N: sleep 41\n    started by the test "suite > careless"\n  pid N: sleep 42\n    started by the test "spec"',
      ],
      'leaks-with-fake-timers': [
        'failed',
        'This test file leaked 1 process, which spawnkeep has ended:\n  pid N: sleep 43\n    started outside any test',
      ],
      'own-hook': ['passed', ''],
      quiet: ['passed', ''],
    })
    expect([livingIn(cwd).length, livingIn(`${cwd}/kept`).length]).toEqual([0, 1])
  },
)

test("the check comes after the file's own hooks, in any order of hooks", { timeout: 60_000 }, () => {
  expect(runVitest({ sequence: { hooks: 'list' } }, ['own-hook']).results).toEqual({
    'own-hook': ['passed', ''],
  })
})

test('SPAWNKEEP_LEAKS=warn warns instead', { timeout: 60_000 }, () => {
  const { results, output } = runVitest({ env: { SPAWNKEEP_LEAKS: 'warn' } }, ['leaks'])
  expect([results, output]).toEqual([{ leaks: ['passed', ''] }, expect.stringContaining(': sleep 41')])
})
