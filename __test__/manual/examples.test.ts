import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { livingIn, reapAfterTest, repository, scratch, write } from '../support/index.ts'

test.for([
  [
    'hidden-daemon',
    /^1\n2\n[^]*bytes omitted[^]*20000000\n\nexit code 0, 168888897 bytes.*\nit left "sleep 60" .* proven gone\n$/,
  ],
  ['repl', /\n42\n>>> [^]*KeyboardInterrupt\n>>> \n$/],
  ['live-screen', /38;5;3mbuilding.* 100%.*\n.*\[1;38;5;2mpassed.*\[7m 12 tests [^]*┘\n$/],
  ['confined-session', /^the tests exit with 0\n\.env holds ""\nhello, host\nstopped\n$/],
  ['dev-server', /^hello\nstopped\n$/],
  ['stdio-server', /^pong 1\nstill there: sleep 60\ngone, with exit code 0\n$/],
])('%s', async ([name, output]) => {
  const cwd = scratch()
  const { stdout } = await promisify(execFile)(process.execPath, [`${repository}examples/${name}.mjs`], {
    cwd,
    timeout: 25_000,
    env: { ...process.env, HOME: cwd },
  })
  expect(stdout).toMatch(output)
  expect(livingIn(cwd)).toEqual([])
})

test('hidden-daemon, as macOS runs it', async () => {
  const [cwd, source] = [scratch(), readFileSync(`${repository}examples/hidden-daemon.mjs`, 'utf8')]
  const file = write(
    cwd,
    'example.mjs',
    source.replaceAll('process.platform', "'darwin'").replace('2e7', '2e4'),
  )
  const env = { ...process.env, SPAWNKEEP_CONTAINMENT: 'process-group' }
  const { stdout } = await promisify(execFile)(process.execPath, [file], { cwd, env, timeout: 25_000 })
  expect(stdout).toMatch(/20000\n\nexit code 0, .*\nit left ".*SIGTERM.*" .* proven gone\n$/)
  expect(livingIn(cwd)).toEqual([])
})

test('dev-command', async () => {
  const cwd = scratch()
  reapAfterTest(cwd)
  const options = { cwd, timeout: 25_000, env: { ...process.env, SPAWNKEEP_NAMED_DIR: `${cwd}/n` } }
  const dev = async (command) =>
    (
      await promisify(execFile)(process.execPath, [`${repository}examples/dev-command.mjs`, command], options)
    ).stdout.trim()
  const [, port] = /^up on port (\d+)$/.exec(await dev('up'))
  expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toBe('hello')
  expect([await dev('up'), await dev('logs')]).toEqual([`already running on port ${port}`, 'up'])
  expect([await dev('down'), livingIn(cwd)]).toEqual(['down, with all that it had started', []])
  expect(await dev('status')).toBe('ended with SIGTERM')
})
