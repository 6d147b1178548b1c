// Checks that the Linux and macOS binaries in a folder run where the release says that they do.
//
//   node scripts/check-portable.mjs <folder>

import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { GLIBC_FLOOR } from './build-native.mjs'

/** @type {(one: string, other: string) => number} */
const compareVersions = (one, other) => one.localeCompare(other, 'en', { numeric: true })

/**
 * macOS 27 refuses a Mach-O file whose table of strings does not start at a multiple of eight bytes.
 *
 * @param {string} path
 */
function faultOnMacOs(path) {
  const [MAGIC, HEADER_BYTES, LC_SYMTAB] = [0xfeed_facf, 32, 2]
  const file = readFileSync(path)
  if (file.readUInt32LE(0) !== MAGIC) return 'is not a 64-bit Mach-O file'
  // Each load command begins with its kind and its size.
  for (let left = file.readUInt32LE(16), at = HEADER_BYTES; left > 0; left--, at += file.readUInt32LE(at + 4))
    if (file.readUInt32LE(at) === LC_SYMTAB)
      return file.readUInt32LE(at + 16) % 8 !== 0 && 'has misaligned strings'
  return 'has no table of symbols'
}

/**
 * What is wrong with a binary, if anything.
 *
 * @param {string} path
 */
function faultOnLinux(path) {
  const headers = execFileSync('readelf', ['--wide', '--dynamic', '--version-info', '--notes', path], {
    encoding: 'utf8',
    env: { ...process.env, LC_ALL: 'C' },
  })
  const glibc = headers
    .match(/(?<=Name: GLIBC_)\S+/g)
    ?.toSorted(compareVersions)
    .at(-1)
  if (path.endsWith('-gnu.node'))
    return (
      glibc &&
      compareVersions(glibc, GLIBC_FLOOR) > 0 &&
      `needs glibc ${glibc}, and the floor is ${GLIBC_FLOOR}`
    )
  if (path.endsWith('-musl.node')) return glibc && 'needs glibc'
  if (headers.includes('(NEEDED)')) return 'is not static'
  // Only glibc's start-up code adds this note.
  return headers.includes('NT_GNU_ABI_TAG') && 'has glibc linked in, and should have musl'
}

const [folder = 'native'] = process.argv.slice(2)
const names = readdirSync(folder).filter((name) => /\.(linux|darwin)-/.test(name))
if (names.length === 0) throw new Error(`${folder} has no Linux or macOS binaries`)
for (const name of names) {
  const fault = (name.includes('.linux-') ? faultOnLinux : faultOnMacOs)(join(folder, name))
  console.log(`${name} ${fault || 'is portable'}`)
  if (fault) process.exitCode = 1
}
