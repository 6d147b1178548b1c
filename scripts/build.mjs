// Makes the release build: the binaries in native/, and the JavaScript in dist/.
//
//   node scripts/build.mjs [--target <rust triple>] [--js]

import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { buildJavaScript } from './build-js.mjs'
import { buildNative } from './build-native.mjs'

const { values } = parseArgs({ options: { target: { type: 'string' }, js: { type: 'boolean' } } })
process.chdir(fileURLToPath(new URL('..', import.meta.url)))
if (!values.js) buildNative(values.target)
await buildJavaScript()
