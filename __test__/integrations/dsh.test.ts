import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { expect, test } from 'vitest'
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

/** The installed seam, with the two additions that the plugin takes from a newer one. */
const NEWER_SEAM = `
  import { scrubbedParentEnv as older } from '${repository}node_modules/@deepseek-ai/dsh-subprocess/lib/index.js'
  export { SubprocessRuntime } from '${repository}node_modules/@deepseek-ai/dsh-subprocess/lib/index.js'
  export class SubprocessExecutableNotFoundError extends Error {}
  export function scrubbedParentEnv() {
    const { http_proxy, ...rest } = older()
    return { ...rest, NODE_USE_ENV_PROXY: '1' }
  }`

test.for(['local', 'remote'])("the newer seam's calls work: %s", (where) => {
  const cwd = project({
    'main.mjs': readFileSync(`${repository}__test__/fixtures/dsh-newer-host.mjs`, 'utf8'),
  })
  const seam = `${cwd}/node_modules/@deepseek-ai/dsh-subprocess`
  mkdirSync(seam, { recursive: true })
  write(seam, 'package.json', JSON.stringify({ version: '0.1.6', type: 'module', main: 'index.js' }))
  write(seam, 'index.js', NEWER_SEAM)
  symlinkSync(`${repository}node_modules/@deepseek-ai/cordis`, `${seam}/../cordis`)
  const proxy = 'http://127.0.0.1:9'
  const env = {
    PATH: process.env.PATH,
    HOME: scratch(),
    SHELL: '/usr/bin/fish',
    http_proxy: proxy,
    HTTP_PROXY: proxy,
  }

  const seen = JSON.parse(execFileSync(path, ['main.mjs', where, cwd], { cwd, env, timeout: 25_000 }))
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
