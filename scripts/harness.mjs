// The packages of deepseek-harness 0.2, which the tests of the plugin run against.
//
// npm does not have them. Their makers publish them inside the executable of a PyPI wheel, from which
// they are unpacked here. Run as a script, this installs them.

import { execFileSync } from 'node:child_process'
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

const VERSION = '0.2.1rc2'
const EXECUTABLE = `deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-linux-${process.arch}`

/** A folder in whose `node_modules` the packages are. npm leaves `.cache` alone. */
export const harness = fileURLToPath(new URL(`../node_modules/.cache/harness-${VERSION}`, import.meta.url))

export function installHarness() {
  if (process.platform !== 'linux' || existsSync(harness)) return
  mkdirSync(dirname(harness), { recursive: true })
  const work = mkdtempSync(`${harness}-`)
  /** @type {(...args: string[]) => unknown} */
  const python = (...args) => execFileSync('python3', ['-m', ...args], { cwd: work, stdio: ['ignore', 2, 2] })
  try {
    python(
      'pip',
      'download',
      '--quiet',
      '--no-deps',
      '--only-binary=:all:',
      `deepseek-harness-runtime-bin==${VERSION}`,
    )
    python('zipfile', '--extract', readdirSync(work)[0], '.')
    const executable = readFileSync(join(work, EXECUTABLE))
    const archive = asset(executable, '__pkg_archive__')
    const { offsets } = JSON.parse(asset(executable, '__pkg_manifest__').toString())
    for (const [name, [start, length]] of Object.entries(offsets)) {
      const path = join(work, join('/', name))
      mkdirSync(dirname(path), { recursive: true })
      writeFileSync(path, archive.subarray(start, start + length))
    }
    renameSync(join(work, 'node'), harness)
  } finally {
    rmSync(work, { recursive: true, force: true })
  }
}

/**
 * An asset of one of Node's single executables. Its name and its contents each follow their length.
 *
 * @param {Buffer} executable
 * @param {string} name
 */
function asset(executable, name) {
  const label = Buffer.concat([Buffer.alloc(8), Buffer.from(name)])
  label.writeUInt32LE(name.length)
  const start = executable.lastIndexOf(label) + label.length + 8
  return executable.subarray(start, start + Number(executable.readBigUInt64LE(start - 8)))
}

if (process.argv[1] === fileURLToPath(import.meta.url)) installHarness()
