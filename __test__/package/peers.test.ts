// Optional peers never stop an installation. Their versions are checked when an entry is used.

import { execFileSync, spawnSync } from 'node:child_process'
import { mkdirSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { repository, scratch, write } from '../support/index.ts'
import { project } from '../support/runners.ts'

const { name, version, peerDependencies, peerDependenciesMeta } = JSON.parse(
  readFileSync(`${repository}package.json`, 'utf8'),
)

test.for(['0.0.1', '99.0.0-rc.2'])('npm installs it beside version %s of every peer', (theirs) => {
  const cwd = scratch()
  const manifests = [
    { name, version, peerDependencies, peerDependenciesMeta },
    ...Object.keys(peerDependencies).map((peer) => ({ name: peer, version: theirs })),
  ]
  mkdirSync(`${cwd}/package`)
  const tarballs = manifests.map((manifest, index) => {
    write(cwd, 'package/package.json', JSON.stringify(manifest))
    execFileSync('tar', ['czf', `${index}.tgz`, 'package'], { cwd })
    return `./${index}.tgz`
  })
  write(cwd, 'package.json', '{}')
  const args = ['install', '--offline', '--no-audit', '--no-fund', '--prefix', cwd, ...tarballs]
  expect(spawnSync('npm', args, { cwd, encoding: 'utf8' })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(`added ${manifests.length} packages`),
  })
})

const CORDIS = '@deepseek-ai/cordis'
const SUBPROCESS = '@deepseek-ai/dsh-subprocess'

test.for([
  ['vitest', { vitest: '2.1.9' }, 'spawnkeep/vitest needs vitest 3.0.0 or later, but this project has 2.1.9'],
  ['dsh', { [CORDIS]: '3.18.0', [SUBPROCESS]: '0.1.0' }, `spawnkeep/dsh needs ${CORDIS} 4.0.1 or later`],
  [
    'dsh',
    { [CORDIS]: '4.0.1', [SUBPROCESS]: '0.1.0-rc.7' },
    `spawnkeep/dsh needs ${SUBPROCESS} 0.1.0-rc.8 or later`,
  ],
  ['dsh', { [CORDIS]: '4.0.1', [SUBPROCESS]: '0.1.0-rc.10' }, 'loaded'],
  ['dsh', { [CORDIS]: '10.0.0', [SUBPROCESS]: '0.1.5-rc.2' }, 'loaded'],
])('spawnkeep/%s beside %j: %s', ([entry, peers, expected]) => {
  const cwd = project({
    'main.mjs': `import('spawnkeep/${entry}').then(() => console.log('loaded'), ({ message }) => console.log(message))`,
  })
  for (const [peer, theirs] of Object.entries(peers)) {
    const folder = `${cwd}/node_modules/${peer}`
    mkdirSync(folder, { recursive: true })
    write(
      folder,
      'package.json',
      JSON.stringify({ name: peer, version: theirs, type: 'module', main: 'index.js' }),
    )
    write(folder, 'index.js', expected === 'loaded' ? 'export class SubprocessRuntime {}' : '')
  }
  expect(execFileSync(process.execPath, ['main.mjs'], { cwd, encoding: 'utf8' })).toContain(expected)
})
