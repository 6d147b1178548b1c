// The package as users get it, in folders outside the checkout.

import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { beforeAll, expect, test } from 'vitest'
import { bun, everyHost, isRoot, repository, stage, write } from '../support/index.ts'
import { npmInstall, OK, project, root, sh } from '../support/outside.ts'

let tarball, installed

function copyOfInstalled() {
  const dir = project()
  cpSync(`${installed}/node_modules`, `${dir}/node_modules`, { recursive: true })
  return { dir, native: `${dir}/node_modules/spawnkeep/native` }
}

beforeAll(() => {
  const [{ filename }] = JSON.parse(
    sh(repository, ['npm', 'pack', '--json', '--ignore-scripts', '--pack-destination', root]),
  )
  tarball = `${root}/${filename}`
  npmInstall((installed = project()), '--ignore-scripts', tarball)
}, 900_000)

test('npx finds the doctor, which needs nothing but the tarball', { timeout: 120_000 }, () => {
  // A command with a private /tmp cannot see this preload.
  const env = { NODE_OPTIONS: `--require ${write(project(), 'preload.cjs', '')}` }
  const argv = ['npx', '--no-install', 'spawnkeep', 'doctor', '--json', '--timeout', '100']
  const report = sh(installed, argv, { env })
  expect(JSON.parse(report)).toMatchObject({ ok: true, capabilities: { containment: 'subreaper' } })
})

test.for(everyHost)('the tarball is complete by itself, for import and require: $name', ({ path }) => {
  expect(readdirSync(`${installed}/node_modules`).filter((name) => !name.startsWith('.'))).toEqual([
    'spawnkeep',
  ])
  expect(sh(installed, [path, 'smoke.mjs'])).toBe(OK)
  write(
    installed,
    'main.cjs',
    "require('spawnkeep/remote'); require('spawnkeep').run({ argv: ['echo', 'hi'] }).then(({ stdout }) => console.log(stdout))",
  )
  expect(sh(installed, [path, 'main.cjs'])).toBe('hi\n\n')
})

test.for([
  ['mts', 'nodenext'],
  ['cts', 'nodenext'],
  ['ts', 'preserve'],
])('the types pass under strict: .%s, %s', ([extension, module]) => {
  const { dir } = copyOfInstalled()
  symlinkSync(`${repository}node_modules/@types`, `${dir}/node_modules/@types`)
  cpSync(`${repository}__test__/fixtures/consumer.ts`, `${dir}/main.${extension}`)
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    noEmit: true,
    target: 'es2022',
    module,
    types: [],
  }
  write(dir, 'tsconfig.json', JSON.stringify({ compilerOptions }))
  expect(sh(dir, ['sh', '-c', '"$0" || :', `${repository}node_modules/.bin/tsc`])).toBe('')
})

test('every file that the shipped manual links to is shipped', () => {
  const folder = `${installed}/node_modules/spawnkeep`
  const pages = ['README.md', 'CHANGELOG.md', ...readdirSync(`${folder}/docs`).map((name) => `docs/${name}`)]
  // These two are about the source, and are read beside it.
  const forUsers = pages.filter((page) => page.endsWith('.md') && !/architecture|development/.test(page))
  const missing = forUsers.flatMap((page) =>
    [...readFileSync(`${folder}/${page}`, 'utf8').matchAll(/]\(([^):#]+)[)#]/g)]
      .filter(([, link]) => !existsSync(join(folder, page, '..', link)))
      .map(([, link]) => `${page}: ${link}`),
  )
  expect(missing).toEqual([])
})

test.for(['esm', 'cjs'])(
  'an esbuild bundle (%s) finds the addon in node_modules, or beside itself',
  (format) => {
    const { dir, native } = copyOfInstalled()
    const name = `bundle.${format === 'esm' ? 'mjs' : 'cjs'}`
    write(
      dir,
      'main.mjs',
      "import { run } from 'spawnkeep'; import 'spawnkeep/remote'; run({ argv: ['echo', 'hi'] }).then(({ stdout }) => console.log(stdout), ({ code }) => console.log(code))",
    )
    sh(dir, [
      `${repository}node_modules/.bin/esbuild`,
      'main.mjs',
      '--bundle',
      '--platform=node',
      `--format=${format}`,
      `--outfile=out/${name}`,
    ])
    expect(sh(dir, [process.execPath, `out/${name}`])).toBe('hi\n\n')

    const alone = project()
    cpSync(`${dir}/out/${name}`, `${alone}/${name}`)
    expect(sh(alone, [process.execPath, name])).toBe('UNSUPPORTED\n')
    // What lies next to the bundle's folder is not its own, even if it is an addon.
    cpSync(native, `${alone}/native`, { recursive: true })
    cpSync(`${alone}/${name}`, `${alone}/tool/${name}`)
    expect(sh(alone, [process.execPath, `tool/${name}`])).toBe('UNSUPPORTED\n')
    cpSync(`${native}/spawnkeep.linux-x64-gnu.node`, `${alone}/spawnkeep.linux-x64-gnu.node`)
    expect(sh(alone, [process.execPath, name], { env: { XDG_CACHE_HOME: alone } })).toBe('hi\n\n')
  },
)

test.for(everyHost)(
  'an ES module bundle finds the addon beside itself, through a symlink or from another folder: $name',
  ({ path }) => {
    const [{ dir, native }, home, elsewhere] = [copyOfInstalled(), project(), project()]
    const bundle = `${home}/a #1 é/bundle.mjs`
    const esbuild = `${repository}node_modules/.bin/esbuild`
    sh(dir, [esbuild, 'smoke.mjs', '--bundle', '--platform=node', '--format=esm', `--outfile=${bundle}`])
    cpSync(`${native}/spawnkeep.linux-x64-gnu.node`, `${dirname(bundle)}/spawnkeep.linux-x64-gnu.node`)
    symlinkSync(bundle, `${elsewhere}/link.mjs`)
    write(elsewhere, 'importer.mjs', `import '${pathToFileURL(bundle)}'`)
    for (const entry of ['link.mjs', 'importer.mjs'])
      expect(sh(elsewhere, [path, entry], { env: { XDG_CACHE_HOME: home } }), entry).toBe(OK)
  },
)

test.skipIf(!bun)('bun build --compile makes one file that needs nothing else', { timeout: 120_000 }, () => {
  const [{ dir }, alone] = [copyOfInstalled(), project()]
  sh(dir, [bun, 'build', '--compile', 'smoke.mjs', '--outfile', `${alone}/app`])
  rmSync(dir, { recursive: true })
  expect(sh(alone, ['./app'], { env: { XDG_CACHE_HOME: alone } })).toBe(OK)
})

test('with the execute bit lost, a private copy is made, and mended if it is damaged', () => {
  const { dir, native } = copyOfInstalled()
  chmodSync(`${native}/spawnkeep-keeper.linux-x64`, 0o644)
  const smoke = () => sh(dir, [process.execPath, 'smoke.mjs'], { env: { XDG_CACHE_HOME: `${dir}/cache` } })
  expect(smoke()).toBe(OK)
  const [copy] = readdirSync(`${dir}/cache/spawnkeep`)
  write(`${dir}/cache/spawnkeep`, copy, '#!/bin/sh')
  expect(smoke()).toBe(OK)
  expect(
    readFileSync(`${dir}/cache/spawnkeep/${copy}`).equals(
      readFileSync(`${native}/spawnkeep-keeper.linux-x64`),
    ),
  ).toBe(true)
})

test('a read-only install with no usable cache runs from memory', () => {
  const { dir, native } = copyOfInstalled()
  chmodSync(`${native}/spawnkeep-keeper.linux-x64`, 0o444)
  mkdirSync(`${dir}/shared/spawnkeep`, { recursive: true })
  chmodSync(`${dir}/shared/spawnkeep`, 0o777)
  for (const XDG_CACHE_HOME of ['/proc/none', `${dir}/shared`]) {
    const options = {
      env: { XDG_CACHE_HOME, TMPDIR: '/proc/none' },
      ...(isRoot() && { uid: 65_534, gid: 65_534 }),
    }
    expect(sh(dir, [`${stage}/node`, 'smoke.mjs'], options)).toBe(OK)
  }
  expect(readdirSync(`${dir}/shared/spawnkeep`)).toEqual([])
})

test.for([
  ['a SPAWNKEEP_KEEPER that is missing', '', { SPAWNKEEP_KEEPER: '/no/such' }, /\/no\/such: No such file/],
  ['Windows', "Object.defineProperty(process, 'platform', { value: 'win32' })", {}, /none for win32/],
  [
    'another architecture',
    "Object.defineProperty(process, 'arch', { value: 's390x' })",
    {},
    /spawnkeep\.linux-s390x-gnu\.node is not/,
  ],
  [
    'musl',
    "const { readFileSync } = fs; fs.readFileSync = (path, ...rest) => path === '/proc/self/maps' ? 'r-xp /lib/ld-musl-x86_64.so.1' : readFileSync(path, ...rest)",
    {},
    /linux-x64-musl\.node is not/,
  ],
  ['a damaged addon', '', { SPAWNKEEP_ADDON: 'package.json' }, /too short|invalid ELF/],
])('the import succeeds, and the seam says UNSUPPORTED and why: %s', ([, disguise, more, cause]) => {
  const script = `${disguise}; require('spawnkeep').run({ argv: ['true'] }).catch(({ code, message }) => console.log(code, message))`
  expect(sh(installed, [process.execPath, '-e', script], { env: more })).toMatch(
    new RegExp(`^UNSUPPORTED .*(${cause.source})`),
  )
})
