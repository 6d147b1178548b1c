// The layout that is published, with the addon in a package of its own, under package managers and bundlers.

import { cpSync, lstatSync, mkdirSync, readdirSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { nodes, pnpm, repository, write } from '../support/index.ts'
import { npmInstall, OK, project, root, sh } from '../support/outside.ts'

const tools = `${repository}__test__/hosts/node_modules`
const ADDON = 'spawnkeep.linux-x64-gnu.node'
const node = (cwd, ...args) =>
  sh(cwd, [process.execPath, ...args], { env: { XDG_CACHE_HOME: `${cwd}/cache` } })

describe.skipIf(!pnpm)('the published layout', { timeout: 180_000 }, () => {
  const installed = {}
  let tarballs

  beforeAll(() => {
    const release = project()
    node(release, `${repository}scripts/pack-release.mjs`, release, '--partial')
    tarballs = Object.fromEntries(
      readdirSync(release)
        .filter((name) => name.endsWith('.tgz'))
        .map((name) => [
          name.replace(/-[\d.]+tgz$/, '').replace(/^spawnkeep-/, '@spawnkeep/'),
          `file:${release}/${name}`,
        ]),
    )
    npmInstall(
      (installed.npm = project()),
      '--offline',
      tarballs.spawnkeep,
      tarballs['@spawnkeep/linux-x64-gnu'],
    )
    installed.pnpm = projectWith({ pnpm: { overrides: tarballs } })
    const flags = ['--offline', '--store-dir', `${root}/store`, '--config.auto-install-peers=false']
    node(installed.pnpm, pnpm, 'install', ...flags)
  }, 180_000)

  function projectWith(more) {
    const dir = project()
    write(dir, 'package.json', JSON.stringify({ dependencies: { spawnkeep: tarballs.spawnkeep }, ...more }))
    return dir
  }

  describe.for(['npm', 'pnpm'])('installed by %s', (manager) => {
    test('runs, although the main package has no addon', () => {
      expect(readdirSync(`${installed[manager]}/node_modules/spawnkeep/native`).join()).not.toContain('.node')
      expect(node(installed[manager], 'smoke.mjs')).toBe(OK)
    })

    test("ncc's output needs nothing else", () => {
      const alone = project()
      node(
        installed[manager],
        `${tools}/@vercel/ncc/dist/ncc/cli.js`,
        'build',
        'smoke.mjs',
        '--no-cache',
        '-o',
        alone,
      )
      expect(node(alone, 'index.mjs')).toBe(OK)
    })

    test('the files that @vercel/nft chooses need nothing else', async () => {
      const [base, alone] = [installed[manager], project()]
      const { nodeFileTrace } = createRequire(`${tools}/`)('@vercel/nft')
      const { fileList } = await nodeFileTrace([`${base}/smoke.mjs`], { base, processCwd: base })
      const isLink = (file) => lstatSync(`${base}/${file}`).isSymbolicLink()
      // Links come first, since a file may be listed by a path that leads through one.
      for (const file of [...fileList].toSorted((a, b) => isLink(b) - isLink(a))) {
        mkdirSync(dirname(`${alone}/${file}`), { recursive: true })
        if (isLink(file)) symlinkSync(readlinkSync(`${base}/${file}`), `${alone}/${file}`)
        else cpSync(`${base}/${file}`, `${alone}/${file}`)
      }
      expect(node(alone, 'smoke.mjs')).toBe(OK)
    })
  })

  test("Yarn's Plug'n'Play runs commands, and the doctor", () => {
    const dir = projectWith({ type: 'module', resolutions: tarballs })
    const env = {
      YARN_GLOBAL_FOLDER: `${root}/yarn`,
      YARN_ENABLE_NETWORK: '0',
      YARN_ENABLE_IMMUTABLE_INSTALLS: '0',
    }
    const yarn = (...args) =>
      sh(dir, [process.execPath, `${tools}/@yarnpkg/cli-dist/bin/yarn.js`, ...args], { env })
    write(dir, 'yarn.lock', '')
    yarn('install')
    expect(readdirSync(dir)).toSatisfy(
      (names) => names.includes('.pnp.cjs') && !names.includes('node_modules'),
    )
    expect(yarn('node', 'smoke.mjs')).toBe(OK)
    expect(yarn('spawnkeep', 'doctor', '--timeout', '100')).toContain('No promise is broken.')
  })

  test('a Node single executable finds the addon among its assets', () => {
    const [dir, alone, { path }] = [installed.npm, project(), nodes.at(-1)]
    const script =
      "require('spawnkeep').run({ argv: ['echo', 'hi'] }).then(({ stdout }) => console.log(stdout))"
    const esbuild = `${repository}node_modules/.bin/esbuild`
    sh(dir, [esbuild, write(dir, 'main.cjs', script), '--bundle', '--platform=node', '--outfile=sea.cjs'])
    const assets = { [ADDON]: `node_modules/@spawnkeep/linux-x64-gnu/${ADDON}` }
    write(dir, 'sea.json', JSON.stringify({ main: 'sea.cjs', output: 'sea.blob', assets }))
    sh(dir, [path, '--experimental-sea-config', 'sea.json'])
    cpSync(path, `${alone}/app`)
    const fuse = ['--sentinel-fuse', 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2']
    node(dir, `${tools}/postject/dist/cli.js`, `${alone}/app`, 'NODE_SEA_BLOB', 'sea.blob', ...fuse)

    const app = (env) => sh(alone, ['./app'], { env })
    expect(app({ XDG_CACHE_HOME: alone })).toBe('hi\n\n')
    const copy = readdirSync(`${alone}/spawnkeep`).find((name) => name.endsWith(ADDON))
    writeFileSync(`${alone}/spawnkeep/${copy}`, 'damaged')
    expect(app({ XDG_CACHE_HOME: alone })).toBe('hi\n\n')
    mkdirSync(`${alone}/tmp`)
    expect(app({ XDG_CACHE_HOME: '/proc/none', TMPDIR: `${alone}/tmp` })).toBe('hi\n\n')
    expect(readdirSync(`${alone}/tmp`)).toEqual([])
  })
})
