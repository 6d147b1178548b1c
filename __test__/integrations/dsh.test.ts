import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { expect, test } from 'vitest'
import { harness } from '../../scripts/harness.mjs'
import { livingIn, nodes, repository, scratch, startHost, write } from '../support/index.ts'
import { project } from '../support/runners.ts'

// The harness needs Node 22.
const { path } = nodes.find(({ name }) => name === 'node22') ?? nodes[0]

test.for(['local', 'remote'])("the harness's bash and terminal consumers work: %s", async (where) => {
  const cwd = scratch()
  const env = {
    DSH_AMBIENT: 'x',
    dsh_lower: 'x',
    MY_API_KEY: 'x',
    MY_PASSPHRASE: 'x',
    XDG_CACHE_HOME: scratch(),
    HISTFILE: '',
  }
  const host = startHost('', {
    path,
    args: [where, cwd],
    env,
    prelude: `import '${repository}__test__/fixtures/dsh-host.mjs'`,
  })
  const seen = JSON.parse(await host.line())
  expect(livingIn(cwd)).toEqual([])
  expect(seen).toMatchObject({
    plain: { exitCode: 3, signal: null, stdout: { text: 'in', truncated: false }, stderr: { text: 'err\n' } },
    flood: { text: '96\n997\n998\n999\n1000\n', truncated: true, spillPath: expect.any(String) },
    timedOut: true,
    optIn: 'yes\n',
    bash: expect.stringMatching(/\/bash$/),
    terminal: { viewport: expect.stringContaining('42 dumb'), waitReason: 'stdin_read' },
    runtimeStillWorks: where === 'remote',
  })
  expect(Object.keys(env).filter((name) => seen.names.includes(name))).toEqual([
    'MY_PASSPHRASE',
    'XDG_CACHE_HOME',
    'HISTFILE',
  ])
  if (where === 'local') expect(seen.names.filter(Boolean).toSorted()).toEqual(seen.expectedNames.toSorted())
})

/** Runs a fixture beside the packages of the harness's version 0.2, and parses what it prints. */
function withHarness(fixture, args, env) {
  const cwd = project({ 'main.mjs': readFileSync(`${repository}__test__/fixtures/${fixture}`, 'utf8') })
  symlinkSync(`${harness}/node_modules/@deepseek-ai`, `${cwd}/node_modules/@deepseek-ai`)
  const options = { cwd, env: { PATH: process.env.PATH, HOME: scratch(), ...env }, timeout: 25_000 }
  return JSON.parse(execFileSync(path, ['main.mjs', ...args], options))
}

const harnessTest = test.skipIf(!existsSync(harness) && !process.env.CI)

harnessTest.for(['local', 'remote'])('the consumers of version 0.2 work: %s', (where) => {
  const cwd = scratch()
  expect(withHarness('dsh-consumers.mjs', [where, cwd])).toMatchObject({
    plain: { exitCode: 3, stdout: { text: 'in' }, stderr: { text: 'err\n' } },
    flood: { text: '96\n997\n998\n999\n1000\n', truncated: true },
    timedOut: true,
    missingRunner: 'SandboxUnavailableError',
    missingShell: { code: 'ENOENT', syscall: 'spawn no-such-shell', path: 'no-such-shell' },
    terminal: { viewport: expect.stringContaining('42 dumb'), waitReason: 'stdin_read' },
  })
  expect(livingIn(cwd)).toEqual([])
})

/** What is typed, what the terminal shows once it has taken effect, and whether the shell is then idle. */
const INPUTS = [
  ['echo $((6 * 7))\r', '42.*ready%', true],
  ['exec vim -u NONE -n notes\r', 'notes.*~', false],
  ['exec python3 -q\r', '>>> ', false],
  ['cat <<END\r', 'more%', false],
  ['if true; then\r', 'more%', false],
  ['echo $((6 * 7)); read line\r', '42', false],
  ['true\recho $((6 * 7)); read line\r', '42', false],
  ['echo half', 'half', false],
  ['trap "echo work" USR1; echo $((6 * 7))\r', '42.*ready%', false],
]

harnessTest.for([
  ['harness', 'bash'],
  ['local', 'bash'],
  ['local', 'zsh'],
  ['remote', 'bash'],
  ['remote', 'zsh'],
])('a terminal is idle only at an empty prompt: %s, %s', ([where, shell]) => {
  const [home, TMPDIR] = [scratch(), scratch()]
  write(home, '.bashrc', ': >read-$TERMINAL; PS1=ready% PS2=more% PROMPT_COMMAND=true HISTFILE=')
  write(home, '.zshrc', ': >read-$TERMINAL; PS1=ready%% PS2=more%%')
  // The harness's own provider is the reference, but misses an open statement that was typed ahead.
  const inputs = where === 'harness' ? INPUTS : [...INPUTS, ['true\rif true; then\r', 'more%', false]]
  const env = { HOME: home, TMPDIR, XDG_CACHE_HOME: scratch() }
  const states = withHarness('dsh-activity.mjs', [where, home, shell, JSON.stringify(inputs)], env)
  expect(inputs.map(([input], index) => [input, states[index] === 'idle'])).toEqual(
    inputs.map(([input, , isIdle]) => [input, isIdle]),
  )
  expect(readdirSync(TMPDIR).filter((name) => name.startsWith('tmp.'))).toEqual([])
})

harnessTest.for(['local', 'remote'])('the calls of version 0.2 work: %s', (where) => {
  const proxy = 'http://127.0.0.1:9'
  const env = { SHELL: '/usr/bin/fish', http_proxy: proxy, HTTP_PROXY: proxy }
  const seen = withHarness('dsh-calls.mjs', [where, scratch()], env)
  expect(seen).toMatchObject({
    control: 'ping pipe\n',
    ordinary: [where === 'local' ? `no 1 no ${proxy}\n` : `no no ${proxy} ${proxy}\n`, true],
    refusals: [/graceMs must be a positive/, /aborted before spawn: why/, /reserved/].map((words) =>
      expect.stringMatching(words),
    ),
    misses: [true, true, false],
    canonical: '/usr/bin/env',
    environment: { platform: 'posix', defaultShell: '/usr/bin/fish' },
    abortedEnvironment: 'why',
    terminal: expect.stringContaining('vt100 30 100'),
    unreadIsClosed: true,
  })
  expect(seen.revisions).toEqual([...new Set(seen.revisions)].toSorted((a, b) => a - b))
})
