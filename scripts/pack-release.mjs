// Packs the tarballs to publish, from the binaries in native/, into a folder.
//
//   node scripts/pack-release.mjs <folder> [--repository <address>] [--partial]
//
// Each package in npm/ gets its addon. The main package gets both Linux executables, so that any
// host can drive either far side, and depends on the others optionally. `--partial` allows
// platforms to be missing, for trying this out. npm's trusted publishing refuses a package whose
// `repository` is not the one that the workflow runs in, so the workflow passes its own address.

import { execFileSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { platformHint } from './addon-hints.mjs'
import { executableName, TARGETS } from './targets.mjs'

const { values, positionals } = parseArgs({
  options: { partial: { type: 'boolean' }, repository: { type: 'string' } },
  allowPositionals: true,
})
const destination = resolve(positionals[0] ?? 'release')
process.chdir(fileURLToPath(new URL('..', import.meta.url)))
mkdirSync(destination, { recursive: true })

/** @type {(path: string) => Record<string, any>} */
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'))

/**
 * @param {object} manifest
 * @param {[from: string, to: string][]} files
 * @param {string} [mainText]
 */
function pack(manifest, files, mainText) {
  const folder = mkdtempSync(join(tmpdir(), 'spawnkeep-pack-'))
  for (const [from, to] of [...files, ['LICENSE', 'LICENSE']])
    cpSync(from, join(folder, to), { recursive: true })
  if (mainText !== undefined) writeFileSync(join(folder, 'index.js'), mainText)
  const repository = values.repository && { type: 'git', url: `git+${values.repository}.git` }
  writeFileSync(
    join(folder, 'package.json'),
    `${JSON.stringify({ ...manifest, ...(repository && { repository }) }, undefined, 2)}\n`,
  )
  execFileSync('npm', ['pack', '--silent', '--pack-destination', destination], {
    cwd: folder,
    stdio: 'inherit',
  })
  rmSync(folder, { recursive: true })
}

const { scripts: _scripts, devDependencies: _tools, ...main } = readJson('package.json')
const contents = [...main.files.filter((/** @type {string} */ name) => name !== 'native'), 'README.md']
main.optionalDependencies = {}

for (const { triple, machine } of Object.values(TARGETS)) {
  const binaries = [`native/spawnkeep.${triple}.node`, `native/${executableName(machine)}`]
  if (values.partial && !binaries.every((path) => existsSync(path))) continue
  const manifest = { ...readJson(`npm/${triple}/package.json`), version: main.version }
  pack(
    manifest,
    binaries.map((path) => [path, basename(path)]),
    platformHint(triple),
  )
  main.optionalDependencies[manifest.name] = main.version
  if (machine.startsWith('linux')) contents.push(binaries[1])
}
pack(
  main,
  contents.map((path) => [path, path]),
)
