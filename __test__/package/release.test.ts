// What the release workflow runs, on stand-ins for the binaries of other platforms.

import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import { executableName, TARGETS } from '../../scripts/targets.mjs'
import { repository, scratch, write } from '../support/index.ts'

const node = (...args) => spawnSync(process.execPath, args, { encoding: 'utf8' })
const packages = readdirSync(`${repository}npm`)

test('the workflow builds and tries every package in npm/', () => {
  const workflow = readFileSync(`${repository}.github/workflows/release.yml`, 'utf8')
  const built = workflow.match(/(?<=, targets: ).*(?= })/g).flatMap((targets) => targets.split(' '))
  expect(built.map((target) => TARGETS[target].triple).toSorted()).toEqual(packages)
  expect(workflow.match(/(?<=, triple: )\S+/g).toSorted()).toEqual(packages)
})

test('every package is packed with its binaries and the given repository', { timeout: 120_000 }, () => {
  const copy = scratch()
  const { files } = JSON.parse(readFileSync(`${repository}package.json`, 'utf8'))
  const shipped = files.filter((name) => name !== 'native')
  for (const name of [...shipped, 'package.json', 'README.md', 'LICENSE', 'npm', 'scripts'])
    cpSync(`${repository}${name}`, `${copy}/${name}`, { recursive: true })
  mkdirSync(`${copy}/native`)
  for (const { triple, machine } of Object.values(TARGETS))
    for (const name of [`spawnkeep.${triple}.node`, executableName(machine)])
      write(`${copy}/native`, name, name)
  const pack = () =>
    node(`${copy}/scripts/pack-release.mjs`, `${copy}/out`, '--repository', 'https://example.com/a/b')
  expect(pack()).toMatchObject({ status: 0 })

  const { version } = JSON.parse(readFileSync(`${copy}/package.json`, 'utf8'))
  const tar = (mode, name, ...args) =>
    execFileSync('tar', [mode, `${copy}/out/${name}-${version}.tgz`, ...args], { encoding: 'utf8' })
  const manifestOf = (name) => JSON.parse(tar('-xOf', name, 'package/package.json'))
  const binariesOf = (name) =>
    tar('-tf', name)
      .match(/spawnkeep[.-].*/g)
      .toSorted()
  const address = { type: 'git', url: 'git+https://example.com/a/b.git' }
  for (const { triple, machine } of Object.values(TARGETS)) {
    expect(manifestOf(`spawnkeep-${triple}`)).toMatchObject({
      name: `@spawnkeep/${triple}`,
      version,
      repository: address,
    })
    expect(binariesOf(`spawnkeep-${triple}`)).toEqual([executableName(machine), `spawnkeep.${triple}.node`])
  }
  const { repository: given, optionalDependencies } = manifestOf('spawnkeep')
  expect(given).toEqual(address)
  expect(optionalDependencies).toEqual(
    Object.fromEntries(packages.map((name) => [`@spawnkeep/${name}`, version])),
  )
  expect(tar('-tf', 'spawnkeep')).toMatch(/^(?=.*\/CHANGELOG\.md)(?=.*\/examples\/)/s)
  expect(binariesOf('spawnkeep')).toEqual(['spawnkeep-keeper.linux-arm64', 'spawnkeep-keeper.linux-x64'])

  rmSync(`${copy}/native/spawnkeep.linux-x64-gnu.node`)
  expect(pack()).toMatchObject({ status: 1, stderr: expect.stringContaining('spawnkeep.linux-x64-gnu.node') })
})

// `getpid` is as old as glibc, and `getrandom` came with 2.25.
const LIBRARY = ['-shared', '-fPIC', '-nostartfiles', '-fno-stack-protector']
test.for([
  ['spawnkeep.linux-x64-gnu.node', 'getpid()', LIBRARY, 'is portable'],
  ['spawnkeep.linux-x64-gnu.node', 'getrandom(0, 0, 0)', LIBRARY, 'needs glibc 2.25, and the floor is 2.17'],
  ['spawnkeep.linux-x64-musl.node', 'getpid()', LIBRARY, 'needs glibc'],
  ['spawnkeep-keeper.linux-x64', '0', [], 'is not static'],
  ['spawnkeep-keeper.linux-x64', '0', ['-static'], 'has glibc linked in, and should have musl'],
  ['spawnkeep-keeper.linux-x64', '0', ['-static', '-nostdlib', '-emain'], 'is portable'],
])('the check of %s that returns %s, linked with %s, says: %s', ([name, call, flags, verdict]) => {
  const folder = scratch()
  const source = write(
    folder,
    'main.c',
    `#include <sys/random.h>\n#include <unistd.h>\nint main() { return ${call}; }`,
  )
  execFileSync('cc', ['-w', ...flags, source, '-o', `${folder}/${name}`])
  expect(node(`${repository}scripts/check-portable.mjs`, folder)).toMatchObject({
    stdout: `${name} ${verdict}\n`,
    status: verdict === 'is portable' ? 0 : 1,
  })
})

test.for([
  [4096, 'is portable'],
  [4100, 'has misaligned strings'],
])('the check of a Mach-O file with its strings at %i says: %s', ([offset, verdict]) => {
  const [folder, name] = [scratch(), 'spawnkeep.darwin-arm64.node']
  const [header, uuid] = [
    [0xfeed_facf, 0, 0, 6, 2, 48, 0, 0],
    [0x1b, 24, 0, 0, 0, 0],
  ]
  write(folder, name, Uint32Array.from([...header, ...uuid, 2, 24, 0, 0, offset, 0]))
  expect(node(`${repository}scripts/check-portable.mjs`, folder).stdout).toBe(`${name} ${verdict}\n`)
})
