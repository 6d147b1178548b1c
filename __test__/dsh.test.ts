import { expect, test } from 'vitest'
import { livingIn, nodes, repository, scratch, startHost } from './support/index.ts'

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
