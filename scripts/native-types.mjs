// Writes ts/native/types.ts from the addon's own source. With --check, it fails if that file is stale.
//
// napi's macros describe each export as they expand. `cargo doc` expands them without checking the
// functions' bodies, so that the exports of every system can be described on any.

import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'

const FILE = 'ts/native/types.ts'
const HEADER = `// What the addon exports. This file is generated from src/. Change the Rust, and then run \`npm run generate\`.

import type { EngineEvent } from './events.ts'
`

/** @typedef {{ kind: string, name: string, js_doc?: string, def: string }} Item */

/** @returns {Item[]} */
function describeExports() {
  const folder = resolve('target/native-types')
  for (const stale of [folder, 'target/doc/spawnkeep']) rmSync(stale, { recursive: true, force: true })
  mkdirSync(folder, { recursive: true })
  execFileSync('cargo', ['doc', '--quiet', '--locked', '--no-deps', '--package', 'spawnkeep'], {
    stdio: 'inherit',
    env: { ...process.env, NAPI_TYPE_DEF_TMP_FOLDER: folder, RUSTDOCFLAGS: '--cap-lints=allow' },
  })
  const lines = readFileSync(`${folder}/spawnkeep`, 'utf8').trim().split('\n')
  return lines.map((line) => JSON.parse(line))
}

/** @type {(items: Item[]) => string} */
function declare(items) {
  const ofKind = (/** @type {string} */ kind) => items.filter((item) => item.kind === kind)
  const classes = ofKind('struct').map(({ name }) => name)
  const membersOf = (/** @type {string} */ name) =>
    items
      .filter((item) => item.name === name && (item.kind === 'struct' || item.kind === 'impl'))
      .map(({ def }) => def)
      .join('\n')
  const text = [
    ...ofKind('interface').map(
      ({ name, js_doc = '', def }) =>
        `${js_doc}export interface ${name} {\n${def.replaceAll(/\?: (.*)/g, '?: $1 | undefined')}\n}\n`,
    ),
    ...ofKind('struct').map(
      ({ name, js_doc = '' }) => `${js_doc}export declare class Native${name} {\n${membersOf(name)}\n}\n`,
    ),
    'export interface Addon {',
    ...classes.map((name) => `${name}: typeof ${name}`),
    ...ofKind('fn').map(({ js_doc = '', def }) => js_doc + def.replace(/^.*?function /, '')),
    '}',
  ].join('\n')
  // The core has classes of its own with these names.
  const uses = new RegExp(`(?<=(?:: |<|typeof ))(${classes.join('|')})\\b`, 'g')
  return `${HEADER}\n${text.replaceAll(uses, 'Native$1')}\n`
}

process.chdir(fileURLToPath(new URL('..', import.meta.url)))
const input = declare(describeExports())
const formatter = ['node_modules/oxfmt/bin/oxfmt', '--stdin-filepath', FILE]
const text = execFileSync(process.execPath, formatter, { input, encoding: 'utf8' })
if (!process.argv.includes('--check')) writeFileSync(FILE, text)
else if (readFileSync(FILE, 'utf8') !== text) throw new Error(`${FILE} is stale: run \`npm run generate\``)
