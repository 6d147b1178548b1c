// The manual's `js` blocks are whole programs, and their `// =>` comments are what they print.

import { execFile } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { startE2b } from './support/e2b-server.mjs'
import { emptied, isRoot, nodes, repository, scratch, write } from './support/index.ts'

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
  for (const peer of ['vitest', 'e2b', '@deepseek-ai'])
    symlinkSync(`${repository}node_modules/${peer}`, `${cwd}/node_modules/${peer}`)
  for (const client of ['ssh', 'podman', 'kubectl']) write(`${cwd}/bin`, client, '#!/bin/sh\nexec sh', 0o755)
  // By a link, the package finds the same peers as the project does.
  symlinkSync(repository, `${cwd}/node_modules/spawnkeep`)
  for (const [name, code] of Object.entries(files)) write(cwd, name, code)
  const env = {
    PATH: `${cwd}/bin:${process.env.PATH}`,
    HOME: cwd,
    NO_COLOR: '1',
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
  const node22 = code.includes('spawnkeep/dsh') && nodes.find(({ name }) => name === 'node22')?.path
  const printed = await inProject(node22 || process.execPath, { 'main.mjs': code }, ['main.mjs'])
  const promised = [...code.matchAll(/\/\/ => (.*\n)/g)].map(([, line]) => line)
  expect(printed).toEqual({ stdout: promised.join(''), stderr: '' })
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
