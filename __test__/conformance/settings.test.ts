// A runtime's defaults, its shell, and the names that its commands inherit.

import { createJobs } from 'spawnkeep'
import { expect, onTestFinished, test, vi } from 'vitest'
import { actor, isWine } from '../support/actors.ts'
import { scratch } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const SHOW = actor('print(JSON.stringify({ cwd: process.cwd(), ...process.env }))')
const SECRETS = {
  DB_PASS: 'a',
  GITHUB_PAT: 'b',
  DATABASE_URL: 'postgres://me:c@db',
  MAX_TOKENS: '9',
  KEYCLOAK_URL: 'd',
}

const place = usePlace()

const ownRuntime = (options) => {
  const runtime = place.create(options)
  onTestFinished(() => runtime.dispose())
  return runtime
}

test("the scrub drops secrets and keeps settings, 'minimal' drops both, and keepEnv lets names in", async () => {
  for (const [name, value] of Object.entries(SECRETS)) vi.stubEnv(name, value)
  onTestFinished(() => vi.unstubAllEnvs())
  const runtime = ownRuntime({})
  const inherited = async (spec) => {
    const env = JSON.parse((await runtime.run({ argv: SHOW, ...spec })).stdout)
    return Object.keys(SECRETS).filter((name) => name in env)
  }
  // A far side has an environment of its own, which need not have these names.
  const all = await inherited({ inheritEnv: 'all' })
  const among = (...names) => names.filter((name) => all.includes(name))
  expect(await inherited({ inheritEnv: 'minimal' })).toEqual([])
  expect(await inherited({})).toEqual(among('MAX_TOKENS', 'KEYCLOAK_URL'))
  expect(await inherited({ keepEnv: ['D*', 'github_*'] })).toEqual(all)
  expect(await inherited({ inheritEnv: 'none', keepEnv: ['D*'], dropEnv: ['*_PASS'] })).toEqual(
    among('DATABASE_URL'),
  )

  const namesUnder = async (spec) =>
    Object.keys(JSON.parse((await runtime.run({ argv: SHOW, ...spec })).stdout)).map((name) =>
      name.toUpperCase(),
    )
  expect(await namesUnder({ inheritEnv: 'minimal' })).toContain('PATH')
  expect(await namesUnder({ inheritEnv: 'none', keepEnv: ['PATH'] })).toContain('PATH')
})

test("a spec's field wins over a default, and env is merged", async () => {
  const [cwd, other] = [scratch(), scratch()]
  const runtime = ownRuntime({ defaults: { cwd, tag: 'default', env: { A: '1', B: '1', C: '1' } } })
  const shown = async (spec) => JSON.parse((await runtime.run({ argv: SHOW, ...spec })).stdout)
  expect(await shown({ cwd: undefined })).toMatchObject({ cwd, A: '1' })
  const mixed = await shown({ cwd: other, env: { B: '2', C: undefined } })
  expect([mixed.cwd, mixed.A, mixed.B, mixed.C]).toEqual([other, '1', '2', undefined])

  const jobs = createJobs({ runtime })
  jobs.start('me', { argv: SHOW })
  const starts = [
    runtime.spawn({ argv: SHOW }),
    await runtime.spawnTerminal({ argv: SHOW }),
    ...jobs.list('me'),
  ]
  expect(starts.map(({ tag }) => tag)).toEqual(['default', 'default', 'default'])
})

test.for(['posix', 'user'])('the %s shell runs a script, and reports its exit code', async (prefer, t) => {
  // Wine has no Git Bash, and its PowerShell does nothing.
  t.skip(isWine && prefer === 'posix')
  if (isWine) vi.stubEnv('SHELL', process.env.ComSpec)
  onTestFinished(() => void vi.unstubAllEnvs())
  const shell = await place.runtime.resolveShell({ prefer })
  const scripts = { cmd: 'echo "a  b"&& exit 3', powershell: `Write-Output '"a  b"'; exit 3` }
  const { stdout, exitCode } = await place.runtime.run(
    shell.command(scripts[shell.kind] ?? `echo '"a  b"' | cat; exit 3`),
  )
  expect([stdout.trim(), exitCode]).toEqual(['"a  b"', 3])
  expect(await place.runtime.resolveExecutable(shell.path)).toBe(shell.path)
})
