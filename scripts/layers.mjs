// The layers of `ts/`. Run as a script, this fails if an import leads upwards or sideways.

import { readdirSync, readFileSync } from 'node:fs'
import { posix, sep } from 'node:path'
import { fileURLToPath } from 'node:url'

/** From the top. A folder imports only from the lines below its own, even lazily or for a type. */
const LAYERS = [
  ['entries'],
  ['cli', 'dsh'],
  ['api'],
  ['jobs', 'child-process', 'remote'],
  ['runtime'],
  ['shell'],
  ['files'],
  ['confinement', 'named'],
  ['run', 'terminal'],
  ['handle'],
  ['wait'],
  ['forward'],
  ['command'],
  ['engine', 'text'],
  ['spec'],
  ['native'],
  ['support'],
  ['protocol'],
]

/**
 * Every module below `root`, by its path from there.
 *
 * @param {string} root
 */
export function modulesIn(root) {
  const paths = readdirSync(root, { recursive: true, encoding: 'utf8' })
  return paths.filter((path) => /(?<!\.d)\.ts$/.test(path)).map((path) => path.replaceAll(sep, '/'))
}

/**
 * One sentence for each module that is in no layer, and for each import that breaks the order.
 *
 * @param {string} root
 */
export function breaches(root) {
  const folderOf = (/** @type {string} */ path) => path.split('/')[0] ?? ''
  const depthOf = (/** @type {string} */ path) => LAYERS.findIndex((line) => line.includes(folderOf(path)))
  return modulesIn(root).flatMap((module) => {
    if (depthOf(module) === -1) return [`${module} is in no folder that scripts/layers.mjs lists`]
    return [...readFileSync(`${root}/${module}`, 'utf8').matchAll(/'(\.\.?\/[^']+\.ts)'/g)]
      .map(([, path]) => posix.join(module, '..', path ?? ''))
      .filter((target) => folderOf(target) !== folderOf(module) && depthOf(target) <= depthOf(module))
      .map((target) => `${module} imports ${target}, which is not below it`)
  })
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const found = breaches(fileURLToPath(new URL('../ts', import.meta.url)))
  for (const breach of found) console.error(breach)
  process.exitCode = found.length === 0 ? 0 : 1
}
