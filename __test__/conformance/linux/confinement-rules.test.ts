// Patterns, `except`, `overlay`, `contents`, `tmp: 'folder'` and `appeared`, and the files that the host opens for a confined command.

import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { createJobs } from 'spawnkeep'
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { folderWith, isBrokered, serve } from '../../support/confinement.ts'
import { bash, failureOf, isRoot, scratch, write } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

const place = usePlace()

let can
beforeEach(async ({ skip }) =>
  skip(!(can ??= (await place.runtime.capabilities()).confine).readOnly && !process.env.CI),
)

const inside = (script, cwd, confine, spec) =>
  place.runtime.run({ argv: bash(script), cwd, confine, ...spec })
const say = async (...call) => (await inside(...call)).stdout

/** Each file holds its own name. */
const folderOf = (names) => folderWith(Object.fromEntries(names.split(' ').map((name) => [name, `${name} `])))

async function share(rules) {
  const confine = await place.runtime.createConfinement(rules)
  onTestFinished(() => confine.dispose())
  return confine
}

test('the tier is named', async () =>
  expect((await place.runtime.capabilities()).confinement).toBe(isBrokered ? 'broker' : 'namespaces'))

test('only * and ** are special, and a trailing slash matches only folders', async () => {
  const names = 'a.pem sub/b.pem sub/deep/.env app/[id]/x app/i/x star/* star/y logs/x sub/logs'
  const hide = ['*.pem', '**/.env', 'app/[id]', 'star/\\*', '**/logs/', 'none/**']
  expect(await say(`set -f; cat ${names}`, folderOf(names), { hide })).toBe(
    'sub/b.pem app/i/x star/y sub/logs ',
  )
})

test.for([
  [{ hide: ['**.pem'] }, /confine.hide\[0\] has a '\*\*' that is not a whole name/],
  [{ readOnly: ['*/../a'] }, /confine.readOnly\[0\] has '..' after/],
  [{ except: ['*/'.repeat(99)] }, /confine.except\[0\] has more than 60/],
  [{ contents: { a: 1 } }, /confine.contents\['a'\] must be a string/],
])('%j is refused', ([confine, message]) => expect(inside(':', '/', confine)).rejects.toThrow(message))

test("~/ is the command's home, in every list", async () => {
  const HOME = folderOf('secret out/x')
  const script = 'cat ~/secret; touch ~/out/new && echo wrote; touch ~/new'
  expect(await say(script, '/', { write: ['~/out'], hide: ['~/secret'] }, { env: { HOME } })).toBe('wrote\n')
  expect(await say(script, '/', { write: ['~/out'] }, { env: { HOME } })).toBe('secret wrote\n')
  expect(existsSync(`${HOME}/new`)).toBe(false)
})

test('~/ follows user', async ({ skip }) => {
  skip(!isRoot())
  const script = 'ls -A ~ | wc -l'
  expect(await say(script, '/', {}, { user: 'daemon' })).not.toBe('0\n')
  expect(await say(script, '/', { hide: ['~/'] }, { user: 'daemon' })).toBe('0\n')
})

test('the deepest rule wins, except wins a tie, and a place that is given back is as write makes it', async () => {
  const names = 'h/x h/open/x h/open/secret h/seen/x tie r/x r/objects/x'
  const confine = {
    write: ['h/open', 'r'],
    hide: ['h', 'h/open/secret', 'tie'],
    readOnly: ['r'],
    except: ['h/open', 'h/seen', 'tie', 'r/objects'],
  }
  const script = `cat ${names}; echo; for name in ${names}; do echo >>$name && echo $name; done`
  expect(await say(script, folderOf(names), confine)).toBe(
    'h/open/x h/seen/x tie r/x r/objects/x \nh/open/x\nr/objects/x\n',
  )
})

test("a default's except and contents lift no rule of the spec, and the spec's except lifts the default's", async () => {
  const cwd = folderOf('h/x h/open/x h/open/y h/text')
  const defaults = { cwd, confine: { hide: ['h'], except: ['h/open'], contents: { 'h/text': 'given ' } } }
  const runtime = place.create({ defaults })
  onTestFinished(() => runtime.dispose())
  const argv = bash('cat h/x h/open/x h/text; touch h/open/y && echo wrote')
  for (const [rules, printed] of [
    [{}, 'h/open/x given wrote\n'],
    [{ readOnly: ['h/open'] }, 'h/open/x given '],
    [{ hide: ['h'] }, ''],
    [{ hide: ['h/open'], except: ['h/x', 'h/open/y'] }, 'h/x given wrote\n'],
  ]) {
    const shared = await runtime.createConfinement(rules)
    for (const confine of [rules, shared])
      expect([rules, (await runtime.run({ argv, confine })).stdout]).toEqual([rules, printed])
  }
})

test.skipIf(isBrokered)(
  "an overlay's changes are the tree's own, and contents cannot be changed",
  async () => {
    const cwd = folderOf('cache/old cache/gone cache/secret settings h/x')
    const confine = {
      write: [],
      overlay: ['cache'],
      hide: ['cache/secret', 'h'],
      contents: { settings: 'é ', 'h/made/up': 'made ' },
    }
    const script =
      'echo new >>cache/old; rm cache/gone; mkdir cache/more; echo >>settings; cat cache/* settings h/made/up'
    for (const round of [1, 2])
      expect([round, await say(script, cwd, confine)]).toEqual([round, 'cache/old new\né made '])
    expect(await say('cat cache/* settings; ls h', cwd, {})).toBe(
      'cache/gone cache/old cache/secret settings x\n',
    )
    for (const missing of [{ overlay: ['missing'] }, { contents: { missing: '' } }])
      expect(await failureOf(inside(':', cwd, missing))).toMatchObject({ code: 'ENOENT', path: 'missing' })
  },
)

test.for([{}, { write: [] }, { write: [], readOnly: ['/usr'] }, { write: [], hide: ['/tmp'] }])(
  "tmp: 'folder' goes with the tree, beside %j",
  async (rules) => {
    const script = 'cd $TMPDIR && mkdir -p a/b && chmod 0 a && stat -c %a . && pwd'
    const [mode, folder] = (await say(script, '/', { ...rules, tmp: 'folder' })).split('\n')
    expect([mode, existsSync(folder)]).toEqual(['700', false])
    const confine = await share({ ...rules, tmp: 'folder' })
    const [, shared] = (await say(script, '/', confine)).split('\n')
    expect(await say('ls $TMPDIR', '/', confine)).toBe('a\n')
    await confine.dispose()
    expect(existsSync(shared)).toBe(false)
  },
)

describe('appeared', () => {
  const RULES = { hide: ['**/.env'], readOnly: ['**/.git'] }

  test('a handle lists what came in its time, before and after its end, up to 100', async () => {
    const cwd = folderOf('.env')
    const handle = place.runtime.spawn({ argv: ['sleep', '25'], cwd, confine: RULES })
    await handle.started
    folderWith({ '.env': 'saved', 'a/.env': '' }, cwd)
    expect(await handle.appeared()).toEqual([`${cwd}/a/.env`])
    for (let index = 0; index < 120; index++) mkdirSync(`${cwd}/${index}/.git`, { recursive: true })
    await handle[Symbol.asyncDispose]()
    expect(await handle.appeared()).toHaveLength(100)
  })

  test("a job's poll gets only what is new, of these and of the refused connections", async () => {
    const [cwd, port] = [scratch(), await serve()]
    const jobs = createJobs({ runtime: place.runtime })
    onTestFinished(() => jobs.shutdown())
    const argv = bash(
      `touch .env; curl -s --noproxy '' 127.0.0.1:${port}; echo first; read; mkdir .git; touch .git/x`,
    )
    const id = jobs.start('me', { argv, cwd, stdin: true, confine: { ...RULES, network: { domains: [] } } })
    expect(await jobs.poll('me', id, { until: 'first', waitMs: 20_000 })).toMatchObject({
      appeared: [`${cwd}/.env`],
      refusedConnections: [{ host: '127.0.0.1', port }],
    })
    await jobs.write('me', id, '\n')
    expect(await jobs.poll('me', id, { waitMs: 20_000 })).toMatchObject({
      exitCode: 0,
      appeared: [`${cwd}/.git`],
      refusedConnections: [],
    })
  })
})

test('folders that are replaced from outside leave no mounts behind', async () => {
  const cwd = folderOf('a/b/secret')
  const confine = await share({ write: [cwd], hide: [`${cwd}/a/b/secret`] })
  const count = 'cat a/b/secret; grep -c . /proc/self/mountinfo'
  const first = await say(count, cwd, confine)
  for (let round = 0; round < 20; round++) {
    rmSync(`${cwd}/a`, { recursive: true })
    folderWith({ 'a/b/secret': 'secret' }, cwd)
    expect(await say(count, cwd, confine)).toBe(first)
  }
})

test('a file that is given back follows a save from outside', async () => {
  const cwd = folderOf('h/version')
  const confine = await share({ hide: [`${cwd}/h`], except: [`${cwd}/h/version`] })
  const script = 'cat h/version; grep -c h/version /proc/self/mountinfo'
  for (const round of ['one ', 'two ']) {
    renameSync(write(cwd, 'new', round), `${cwd}/h/version`)
    expect(await say(script, cwd, confine)).toBe(`${round}${isBrokered ? 0 : 1}\n`)
  }
})

test.skipIf(isBrokered)("a shared confinement's /tmp is bounded by the runtime's memoryBytes", async () => {
  const runtime = place.create({ defaults: { treeLimits: { memoryBytes: 32 << 20 } } })
  onTestFinished(() => runtime.dispose())
  const confine = await runtime.createConfinement({ tmp: 'private' })
  const { stdout } = await runtime.run({ argv: ['df', '--output=size', '-m', '/tmp'], cwd: '/', confine })
  expect(stdout).toMatch(/\b32\n$/)
})

test('Java is told of the proxy', async () => {
  const { stdout } = await place.runtime.run({
    argv: ['printenv', 'JAVA_TOOL_OPTIONS'],
    confine: { network: { domains: [] } },
  })
  expect(stdout).toMatch(/-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=\d+\n$/)
})

describe('a link that a confined command could have made', () => {
  function workspace() {
    const top = folderOf('outside/precious work/.env work/kept/file work/plain')
    const cwd = `${top}/work`
    const confine = { write: [cwd], hide: ['**/.env'], readOnly: ['kept'] }
    const logTo = (file, rules = confine) =>
      place.runtime.spawn({ argv: ['echo', 'log'], cwd, confine: rules, stdio: { stdout: { file } } }).done
    return { top, cwd, confine, logTo }
  }

  test.for([
    ['../outside/precious', 'link'],
    ['../outside/new', 'link'],
    ['../outside', 'link/precious'],
    ['.env', 'link'],
    ['kept/file', 'link'],
  ])('never leads an output file to %s', async ([target, name]) => {
    const { top, cwd, confine, logTo } = workspace()
    await inside(`ln -s ${target} link`, cwd, confine, { check: true })
    // The second command could not have made the link itself.
    for (const rules of [confine, { write: [] }])
      expect(await failureOf(logTo(`${cwd}/${name}`, rules))).toMatchObject({
        code: 'EACCES',
        message: expect.stringContaining(`'${cwd}/link'`),
      })
    expect(await say('cat outside/* work/.env work/kept/file', top, {})).toBe(
      'outside/precious work/.env work/kept/file ',
    )
  })

  test('may lead to a place that the command may write, and the host may name any file', async () => {
    const { top, cwd, logTo } = workspace()
    symlinkSync('plain', `${cwd}/link`)
    symlinkSync('outside', `${top}/logs`)
    for (const file of [`${cwd}/link`, `${top}/outside/one`, `${top}/logs/two`, '/dev/null'])
      await logTo(file)
    expect(await say('cat work/plain outside/one outside/two', top, {})).toBe('log\n'.repeat(3))
  })

  test('never leads a spill file out', async () => {
    const { top, cwd, confine } = workspace()
    symlinkSync('../outside', `${cwd}/link`)
    const spillIn = async (dir) =>
      (await inside('seq 9999', cwd, confine, { maxBytes: 99, spill: { maxBytes: 1e6, dir } })).output.stdout
        .spillPath
    expect([await spillIn(`${cwd}/link/spills`), readdirSync(`${top}/outside`)]).toEqual([
      undefined,
      ['precious'],
    ])
    expect(readFileSync(await spillIn(`${cwd}/new/spills`), 'utf8')).toMatch(/9999\n$/)
  })

  test.skipIf(isBrokered)(
    "never brings the machine's /tmp back as the cwd, or a hidden file into an error",
    async () => {
      const { top, cwd, confine } = workspace()
      symlinkSync('../outside', `${cwd}/link`)
      expect(
        (await failureOf(inside('cat precious', `${cwd}/link`, { write: [cwd], tmp: 'private' }))).code,
      ).toBe('ENOENT')
      symlinkSync(write(top, 'outside/script', '#!/DUMMY', 0o755), `${cwd}/program`)
      const error = await failureOf(
        place.runtime.run({ argv: ['./program'], cwd, confine: { ...confine, hide: ['../outside'] } }),
      )
      expect([error.code, error.message.includes('DUMMY')]).toEqual(['ENOENT', false])
    },
  )
})
