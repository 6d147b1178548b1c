// Checks that the Linux binaries in a folder run where the release says that they do.
//
//   node scripts/check-portable.mjs <folder>

import { execFileSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { GLIBC_FLOOR } from './build-native.mjs'

/** @type {(one: string, other: string) => number} */
const compareVersions = (one, other) => one.localeCompare(other, 'en', { numeric: true })

/**
 * What is wrong with a binary, if anything.
 *
 * @param {string} path
 */
function faultOf(path) {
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
const names = readdirSync(folder).filter((name) => name.includes('.linux-'))
if (names.length === 0) throw new Error(`${folder} has no Linux binaries`)
for (const name of names) {
  const fault = faultOf(join(folder, name))
  console.log(`${name} ${fault || 'is portable'}`)
  if (fault) process.exitCode = 1
}
