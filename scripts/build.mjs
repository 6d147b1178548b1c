// Makes the release build: the binaries in native/, and the JavaScript in dist/.
//
//   node scripts/build.mjs [--target <rust triple>] [--portable] [--quick] [--js]
//
// `--quick` optimises less, for tests. `--js` leaves the binaries as they are.
// `--portable` builds binaries for a release, with `cargo zigbuild`. A Linux addon then needs no glibc
// newer than 2.17, and the executable is linked against musl.

import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { buildJavaScript } from './build-js.mjs'
import { buildNative } from './build-native.mjs'

const { values } = parseArgs({
  options: {
    target: { type: 'string' },
    portable: { type: 'boolean' },
    quick: { type: 'boolean' },
    js: { type: 'boolean' },
  },
})
process.chdir(fileURLToPath(new URL('..', import.meta.url)))
if (!values.js) buildNative(values.target, { portable: values.portable, quick: values.quick })
await buildJavaScript()
