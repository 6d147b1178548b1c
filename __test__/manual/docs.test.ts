// The manual's `js` blocks are whole programs, and their `// =>` comments are what they print.

import { execFile } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { createJobs, createRuntime, resolveExecutable, run, spawn, spawnTerminal } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { startE2b } from '../support/e2b-server.mjs'
import { bash, emptied, failureOf, isRoot, nodes, repository, scratch, write } from '../support/index.ts'

const PAGES = ['README.md', ...readdirSync(`${repository}docs`).map((name) => `docs/${name}`)].filter(
  (page) => page.endsWith('.md'),
)
const read = (page) => readFileSync(join(repository, page), 'utf8')
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'))].map(([, code]) => code)

/** Runs Node in a project that has the optional peers, and in which every remote client leads to this machine. */
async function inProject(node, files, args) {
  const cwd = scratch()
  const e2b = await startE2b(scratch())
  onTestFinished(() => e2b.stop())
  for (const folder of ['node_modules', 'bin']) mkdirSync(join(cwd, folder))
  for (const peer of ['vitest', 'e2b', '@deepseek-ai', '@types'])
    symlinkSync(`${repository}node_modules/${peer}`, `${cwd}/node_modules/${peer}`)
  symlinkSync(`${repository}__test__/hosts/node_modules/@anthropic-ai`, `${cwd}/node_modules/@anthropic-ai`)
  for (const client of ['ssh', 'podman', 'kubectl']) write(`${cwd}/bin`, client, '#!/bin/sh\nexec sh', 0o755)
  // By a link, the package finds the same peers as the project does.
  symlinkSync(repository, `${cwd}/node_modules/spawnkeep`)
  for (const [name, code] of Object.entries(files)) write(cwd, name, code)
  const env = {
    PATH: `${cwd}/bin:${process.env.PATH}`,
    HOME: cwd,
    NO_COLOR: '1',
    SPAWNKEEP_NAMED_DIR: `${cwd}/named`,
    E2B_DEBUG: 'true',
    E2B_API_KEY: `e2b_${'0'.repeat(40)}`,
    E2B_API_URL: e2b.url,
    E2B_SANDBOX_URL: e2b.url,
  }
  return promisify(execFile)(node, args, { cwd, env, timeout: 25_000 }).finally(() => emptied(cwd))
}

const snippets = PAGES.filter((page) => page !== 'docs/vitest.md').flatMap((page) =>
  blocks(page, 'js').map((code, index) => [page, index + 1, code]),
)

test.for(snippets)('%s, block %i', async ([, , code], { skip }) => {
  skip(code.startsWith('// As root') && !isRoot())
  skip(code.startsWith('// Needs bwrap') && !existsSync('/usr/bin/bwrap') && !process.env.CI)
  skip(
    code.includes('sandbox-runtime') &&
      !['socat', 'rg'].every((name) => existsSync(`/usr/bin/${name}`)) &&
      !process.env.CI,
  )
  const node22 = code.includes('spawnkeep/dsh') && nodes.find(({ name }) => name === 'node22')?.path
  const printed = await inProject(node22 || process.execPath, { 'main.mjs': code }, ['main.mjs'])
  const promised = [...code.matchAll(/\/\/ => (.*\n)/g)].map(([, line]) => line)
  expect(printed).toEqual({ stdout: promised.join(''), stderr: '' })
})

test('every block also compiles, as strict TypeScript', async () => {
  const files = snippets.map(([page, index, code]) => [`${basename(page, '.md')}-${index}.mts`, code])
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'nodenext',
    types: ['node'],
    skipLibCheck: true,
  }
  files.push(['tsconfig.json', JSON.stringify({ compilerOptions })])
  const compiled = inProject(`${repository}node_modules/.bin/tsc`, Object.fromEntries(files), [])
  expect(await compiled.catch(({ stdout, message }) => stdout || message)).toEqual({ stdout: '', stderr: '' })
})

test("the recipe for daemons lets git's garbage collection finish", async () => {
  // A second pack makes a commit start the collection. It is held up until `run` has returned.
  const [repo, bin] = [scratch(), scratch()]
  const git = await resolveExecutable('git')
  write(
    bin,
    'git',
    `#!/bin/sh\n[ "$1" = repack ] && timeout 20 sh -c 'until [ -e go ]; do sleep 0.05; done'\nexec ${git} "$@"`,
    0o755,
  )
  const setUp = `git init -q . && git config user.name a && git config user.email a@example.com
    for n in 1 2; do git commit -qm $n --allow-empty && git repack -q; done && git config gc.autoPackLimit 1`
  await run({ argv: bash(setUp), cwd: repo, check: true })
  const spec = { argv: [git, 'commit', '-qm', '3', '--allow-empty'], cwd: repo, env: { GIT_EXEC_PATH: bin } }
  const recipe = blocks('docs/recipes.md', 'js').find((code) => code.includes('leftovers('))
  await inProject(
    process.execPath,
    { 'main.mjs': recipe.replace(/argv: \[.*\]/, `...${JSON.stringify(spec)}`) },
    ['main.mjs'],
  )

  const packs = () => readdirSync(`${repo}/.git/objects/pack`).filter((name) => name.endsWith('.pack'))
  expect(packs()).toHaveLength(2)
  write(repo, 'go', '')
  await emptied(repo)
  expect(packs()).toHaveLength(1)
})

test('the files on the vitest page give the report that it shows', async () => {
  const files = blocks('docs/vitest.md', 'js').map((code) => [/^\/\/ (\S+)/.exec(code)[1], code])
  const args = ['node_modules/vitest/vitest.mjs', 'run']
  const { code, stderr } = await inProject(process.execPath, Object.fromEntries(files), args).catch(
    (error) => error,
  )
  expect(stderr.replace(/pid \d+/, 'pid 4242')).toContain(blocks('docs/vitest.md', 'text')[0])
  expect(code).toBe(1)
})

test('the page of options lists all that the specs take, and every variable that the source reads', async () => {
  const starts = [
    run,
    spawn,
    spawnTerminal,
    createJobs,
    createRuntime,
    (spec) => createJobs().start('me', spec),
  ]
  const errors = await Promise.all(
    starts.map((start) => failureOf(Promise.resolve({ nonsense: 1 }).then(start))),
  )
  const options = errors.flatMap(({ message }) => message.split('it takes ')[1].split(', '))
  const sources = readdirSync(`${repository}ts`, { recursive: true }).filter((name) => name.endsWith('.ts'))
  const variables = sources.flatMap((name) => read(`ts/${name}`).match(/(?<=env\.)SPAWNKEEP_\w+/g) ?? [])
  expect(variables).toContain('SPAWNKEEP_GRACE_MS')
  expect(
    [...options, ...variables].filter((name) => !new RegExp(`\`${name}[\`.]`).test(read('docs/options.md'))),
  ).toEqual([])
})

test.for(PAGES)('the links in %s lead somewhere', (page) => {
  const anchors = (target) =>
    [...read(target).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    )
  const broken = [...read(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page
    return !existsSync(join(repository, target)) || (anchor && !anchors(target).includes(anchor))
  })
  expect(broken.map(([link]) => link)).toEqual([])
})
