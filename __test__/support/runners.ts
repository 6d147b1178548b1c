// Projects that use the package under a test runner, or beside a second copy of it.

import { spawnSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { nodes, repository, scratch, stage, write } from './index.ts'

const hostModules = `${repository}__test__/hosts/node_modules`

export const JEST = `${hostModules}/jest/bin/jest.js`
export const VITESTS = {
  3: `${hostModules}/vitest3`,
  4: `${repository}node_modules/vitest`,
  5: `${hostModules}/vitest5`,
}

/** Copies the package to `folder`. With `anotherVersion`, the copy takes itself for a different build. */
export function copyPackage(folder, { anotherVersion = false } = {}) {
  cpSync(`${stage}/node_modules/spawnkeep`, folder, { recursive: true })
  if (anotherVersion) {
    const core = readFileSync(`${folder}/dist/core.cjs`, 'utf8')
    const changed = core.replace(/BUILD = "\w+"/, 'BUILD = "another"')
    if (changed === core) throw new Error('the build hash was not found')
    writeFileSync(`${folder}/dist/core.cjs`, changed)
  }
  return folder
}

/** A folder with its own copy of the package, and these files. */
export function project(files) {
  const folder = scratch()
  mkdirSync(`${folder}/node_modules`)
  copyPackage(`${folder}/node_modules/spawnkeep`)
  for (const [name, text] of Object.entries(files)) write(folder, name, text)
  return folder
}

/** Runs a test runner in `cwd`, and returns each file's status and message from its JSON report. */
export function runRunner(cwd, args, { env, node = nodes[0].path } = {}) {
  const { stdout, stderr } = spawnSync(node, [...args, '--outputFile=report.json'], {
    cwd,
    encoding: 'utf8',
    timeout: 100_000,
    env: { PATH: process.env.PATH, NO_COLOR: '1', ...env },
  })
  const output = stdout + stderr
  if (!existsSync(`${cwd}/report.json`)) throw new Error(`there is no report: ${output}`)
  const { testResults } = JSON.parse(readFileSync(`${cwd}/report.json`, 'utf8'))
  const results = testResults
    .toSorted((one, other) => one.name.localeCompare(other.name))
    .map(({ status, message }) => [status, message.replace(/pid \d+/g, 'pid N')])
  return { results, output }
}

/** Runs the project's test files under the leak check, one after another in a single worker. */
export function runVitest(cwd, version, config, env) {
  symlinkSync(VITESTS[version], `${cwd}/node_modules/vitest`)
  const test = { setupFiles: ['spawnkeep/vitest'], maxWorkers: 1, ...config }
  write(cwd, 'vitest.config.mjs', `export default ${JSON.stringify({ test })}`)
  const args = [`${VITESTS[version]}/vitest.mjs`, 'run', '--reporter=default', '--reporter=json']
  // Vitest 5 needs Node 22 or later.
  return runRunner(cwd, args, { env, node: nodes.at(version === '5' ? -1 : 0).path })
}
