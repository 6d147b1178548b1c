// The package under test runners, which load it again for each test file.

import { readFileSync } from 'node:fs'
import { expect, test, vi } from 'vitest'
import { livingIn, scratch } from '../support/index.ts'
import { copyPackage, JEST, project, runRunner, runVitest, VITESTS } from '../support/runners.ts'

vi.setConfig({ testTimeout: 120_000 })

const IMPORTS = `import { execSync, spawn } from 'node:child_process'; import sk from 'spawnkeep'; import { expect, test } from 'vitest'`
const leaked = (seconds) => [
  'failed',
  `This test file leaked 1 process, which spawnkeep has ended:\n  pid N: sleep ${seconds}\n    started by the test "leaks"`,
]
const EXPECTED = [leaked(41), leaked(42), leaked(43), ['passed', '']]

/** Three files that each leak in another way, and a tidy one. */
function leakyProject(cwd, api = 'sk') {
  const file = (body) => `${IMPORTS}\nconst cwd = '${cwd}'\ntest('leaks', async () => { ${body} })`
  return project({
    'a.test.mjs': file("spawn('sleep', ['41'], { cwd })"),
    'b.test.mjs': file("execSync('sleep 42 >/dev/null 2>&1 &', { cwd })"),
    'c.test.mjs': file(`${api}.spawn({ argv: ['sleep', '43'], cwd })`),
    'd.test.mjs': file("await expect(sk.run({ argv: ['/no/such'] })).rejects.toBeInstanceOf(Error)"),
  })
}

test.for(
  Object.keys(VITESTS).flatMap((version) =>
    ['forks', 'threads', 'vmForks', 'vmThreads'].map((pool) => [version, pool]),
  ),
)('vitest %s finds every leak in the %s pool', ([version, pool]) => {
  const cwd = scratch()
  const { results, output } = runVitest(leakyProject(cwd), version, { pool })
  expect(results, output).toEqual(EXPECTED)
  expect(livingIn(cwd)).toEqual([])
})

test.for([
  ['an identical copy', 'forks', false],
  ['another version', 'vmForks', true],
])('every leak is found beside %s, in the %s pool', ([, pool, anotherVersion]) => {
  const [cwd, other] = [scratch(), copyPackage(`${scratch()}/node_modules/other`, { anotherVersion })]
  const folder = leakyProject(cwd, `(await import('node:module')).createRequire('${other}/')('.')`)
  const env = { NODE_OPTIONS: `--require ${other}/dist/register.cjs` }
  const { results, output } = runVitest(folder, '4', { pool }, env)
  expect(results, output).toEqual(EXPECTED)
})

test('a check that cannot see children fails', () => {
  const folder = project({ 'a.test.mjs': `${IMPORTS}\ntest('nothing', () => {})` })
  expect(runVitest(folder, '4', {}, { SPAWNKEEP_ADDON: '/no/such.node' }).results).toEqual([
    ['failed', expect.stringMatching(/^spawnkeep cannot see .*cannot load its addon/)],
  ])
})

test('under Jest, files share one nursery, and each keeps its own classes, environment and timers', () => {
  const log = `${scratch()}/log`
  const file = (name) => `
    const { once } = require('node:events')
    const sk = require('spawnkeep')
    const NURSERY = 'grep PPid /proc/$PPID/status >>${log}'

    test('runs', async () => {
      process.env.ONLY_IN_${name} = 'yes'
      const { stdout, leftovers } = await sk.run({ argv: ['sh', '-c', NURSERY + '; env | grep ONLY_IN; sleep 40 >&- 2>&- &'] })
      expect(stdout).toBe('ONLY_IN_${name}=yes\\n')
      expect(leftovers).toStrictEqual([{ ...leftovers[0], argv: [...leftovers[0].argv] }])
      await expect(sk.run({})).rejects.toBeInstanceOf(TypeError)
      await expect(sk.run({ argv: ['/no/such'] })).rejects.toBeInstanceOf(Error)
      await expect(sk.resolveExecutable('no-such-program')).rejects.toBeInstanceOf(Error)
      expect((await once(sk.spawn({ argv: ['echo'] }).stdout, 'data'))[0]).toBeInstanceOf(Buffer)
    })

    test('is one instance after a reset, and works under fake timers', async () => {
      jest.resetModules()
      expect(require('spawnkeep').run).toBe(sk.run)
      jest.useFakeTimers()
      const child = require('node:child_process').spawn('sh', ['-c', NURSERY + '; sleep .1 &'])
      expect(await once(child, 'close')).toEqual([0, null])
    })`
  const folder = project({
    'package.json': JSON.stringify({ jest: { transform: {}, setupFiles: ['spawnkeep/register'] } }),
    ...Object.fromEntries(['A', 'B', 'C'].map((name) => [`${name}.test.js`, file(name)])),
  })
  const { results, output } = runRunner(folder, [
    JEST,
    '--runInBand',
    '--json',
    `--cacheDirectory=${scratch()}`,
  ])
  expect(results, output).toEqual(Array.from({ length: 3 }, () => ['passed', '']))
  const nurseries = readFileSync(log, 'utf8').trim().split('\n')
  expect(nurseries).toEqual(Array(6).fill(nurseries[0]))
})
