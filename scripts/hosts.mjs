// The runtimes that the tests and the benchmark run on. Run as a script, this installs them.

import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

const folder = fileURLToPath(new URL('../__test__/hosts', import.meta.url))

/** @type {(path: string) => string | undefined} */
const installed = (path) => [join(folder, 'node_modules', path)].find((file) => existsSync(file))

/** Executables by name. They are published for Linux on x64 only; elsewhere, the running Node stands in. */
export function hosts() {
  const versions = ['node20', 'node22', 'node24'].flatMap((name) => {
    const path = installed(`${name}/bin/node`)
    return path ? [{ name, path }] : []
  })
  // A bench for another platform brings its own.
  versions.push(...JSON.parse(process.env.SPAWNKEEP_TEST_NODES ?? '[]'))
  const nodes = versions.length > 0 ? versions : [{ name: 'node', path: process.execPath }]
  return {
    nodes,
    bun: installed('@oven/bun-linux-x64/bin/bun'),
    deno: installed('@deno/linux-x64-glibc/deno'),
    pnpm: installed('pnpm/bin/pnpm.cjs'),
  }
}

export async function installHosts() {
  // No test of the portable suite uses them.
  if (process.platform !== 'linux') return
  const options = ['--ignore-scripts', '--no-bin-links', '--no-audit', '--no-fund']
  await promisify(execFile)('npm', ['install', ...options], { cwd: folder })
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await installHosts()
