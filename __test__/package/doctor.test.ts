// `spawnkeep doctor`, from the copy of the package that the tests share.

import { execFile } from 'node:child_process'
import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { isWindows, node } from '../support/actors.ts'
import { refusing } from '../support/faults.ts'
import { livingIn, scratch, stage, write } from '../support/index.ts'

const NAMES = [
  'a start',
  'exact output',
  'a hidden daemon',
  'the grace',
  'a killed host',
  'a terminal',
  'a port',
  'a limit',
  'a confinement',
]
const installed = join(stage, 'node_modules/spawnkeep')
const { bin } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'))
const onLinux = test.runIf(process.platform === 'linux')

function spawnkeep(args, { env, from = installed, path = node, flags = [] } = {}) {
  const [cwd, temp] = [scratch(), scratch()]
  const options = { cwd, env: { ...process.env, TMPDIR: temp, TEMP: temp, ...env } }
  return new Promise((resolve) => {
    execFile(path, [...flags, join(from, bin.spawnkeep), ...args], options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr, cwd, temp }),
    )
  })
}

async function statuses(options, args = []) {
  const { code, stdout } = await spawnkeep(['doctor', '--json', ...args], options)
  const report = JSON.parse(stdout)
  expect(report.ok).toBe(code === 0)
  return { code, ...Object.fromEntries(report.checks.map((check) => [check.name, check])) }
}

test('it prints a line for each promise, and leaves nothing behind', { timeout: 120_000 }, async () => {
  const { code, stdout, stderr, cwd, temp } = await spawnkeep(['doctor', '--timeout', '100'])
  expect({ code, stderr }, stdout).toEqual({ code: 0, stderr: '' })
  const lines = stdout.split('\n').slice(2, -3)
  expect(lines.map((line) => /^(?:ok|limited|missing) +(.+?)  +\w/.exec(line)?.[1])).toEqual(NAMES)
  if (isWindows) expect(lines.at(-1)).toMatch(/^missing .*not supported on Windows\. Only Linux/)
  expect(readdirSync(temp)).toEqual([])
  if (process.platform === 'linux') expect(livingIn(cwd)).toEqual([])
})

test('an addon that cannot be loaded breaks the start, and says why', async () => {
  expect(
    await statuses({ env: { SPAWNKEEP_ADDON: write(scratch(), 'bad.node', 'no addon') } }),
  ).toMatchObject({
    code: 1,
    'a start': {
      status: 'broken',
      detail: expect.stringContaining('cannot load its addon'),
      advice: expect.any(String),
    },
    'a limit': { status: 'skipped' },
  })
})

onLinux('a weaker tier and a missing confinement are explained, and break no promise', async () => {
  expect(
    await statuses({ ...refusing('landlock'), env: { SPAWNKEEP_CONTAINMENT: 'process-group' } }),
  ).toMatchObject({
    code: 0,
    'a hidden daemon': { status: 'limited', advice: expect.stringMatching(/^Unset SPAWNKEEP_CONTAINMENT/) },
    'a confinement': {
      status: expect.stringMatching(/missing|limited/),
      detail: expect.stringContaining('Landlock'),
    },
  })
})

onLinux('it notices a spawnkeep that drops what it is asked for', async () => {
  const from = scratch()
  cpSync(installed, from, { recursive: true })
  const fault = `const api = require('./dist/index.cjs'), create = api.createRuntime
    api.createRuntime = () => {
      const runtime = create()
      return { ...runtime, dispose: () => runtime.dispose(),
        run: ({ confine, ...spec }) => runtime.run({ ...spec, leftovers: 'keep' }),
        spawn: (spec) => runtime.spawn({ ...spec, graceMs: 0 }) }
    }`
  expect(await statuses({ from, flags: ['--require', write(from, 'fault.cjs', fault)] })).toMatchObject({
    code: 1,
    'exact output': { status: 'ok' },
    'a hidden daemon': { status: 'broken', detail: expect.stringContaining('still alive') },
    'the grace': { status: 'broken', detail: expect.stringContaining('could not clean up') },
    'a confinement': { status: 'broken' },
  })
})

test('a check that runs out of time counts as broken', async () => {
  expect(await statuses({}, ['--timeout', '0.001'])).toMatchObject({
    code: 1,
    'a start': { status: 'broken', detail: expect.stringContaining('--timeout') },
  })
})

test.for([[[]], [['cure']], [['doctor', '--jsno']], [['doctor', '--timeout', 'soon']]])(
  'the arguments %j get the help',
  async ([args]) => {
    expect(await spawnkeep(args)).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining('\n\nspawnkeep doctor ['),
    })
  },
)
