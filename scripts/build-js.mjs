import { createHash } from 'node:crypto'
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { resolve } from 'node:path'
import { build } from 'esbuild'
import { ADDON_HINTS } from './addon-hints.mjs'
import { planBundles } from './bundles.mjs'

/**
 * Turns a shell script into a string. Every call of a session parses it, so comments and indentation are left out.
 *
 * @type {import('esbuild').Plugin}
 */
const shellScripts = {
  name: 'shell-scripts',
  setup(bundler) {
    bundler.onLoad({ filter: /\.(sh|ps1)$/ }, ({ path }) => {
      const lines = readFileSync(path, 'utf8')
        .split('\n')
        .map((line) => line.trim())
      return { contents: lines.filter((line) => line && !line.startsWith('#')).join('\n'), loader: 'text' }
    })
  },
}

/** Vitest deletes the globals of a vm context that it has finished with, and that context's code can outlive it. */
const BANNER = { js: '"use strict";\nconst { AbortController, Buffer, process } = globalThis;' }

/** `ts/support/thread.ts` says why a second copy of the core gives way to the first. */
const CORE_FOOTER = { js: "module.exports = module.exports['support/thread.ts'].firstCopy(module.exports);" }

export async function buildJavaScript() {
  mkdirSync('dist', { recursive: true })
  const { sources, plugin } = await planBundles()
  /** @type {(name: string, format: 'cjs' | 'esm', options?: import('esbuild').BuildOptions) => Promise<void>} */
  const entry = (name, format, options) =>
    bundle(name, format, plugin(name, format), { entryPoints: [`ts/entries/${name}.ts`], ...options })
  await Promise.all([
    ...[...sources].map(([name, contents]) =>
      bundle(name, 'cjs', plugin(name, 'cjs'), {
        stdin: { contents, resolveDir: resolve('ts') },
        banner: BANNER,
        ...(name === 'core' && { footer: CORE_FOOTER }),
      }),
    ),
    ...['register', 'remote', 'doctor-actor'].map((name) => entry(name, 'cjs')),
    ...['vitest', 'dsh'].map((name) => entry(name, 'esm')),
    entry('cli', 'cjs', { banner: { js: '#!/usr/bin/env node' } }),
  ])
  chmodSync('dist/cli.cjs', 0o755)

  for (const [name, text] of Object.entries(ADDON_HINTS)) write(name, text)
  // Node would take `module.exports = require(...)` for a re-export, and scan all of the core for its
  // names whenever this file is imported. That takes as long as loading the core does.
  write('index.cjs', "const { api } = require('./core.cjs')['api/api.ts']\n\nmodule.exports = api\n")
  for (const name of ['index', 'remote']) {
    const names = Object.keys(createRequire(import.meta.url)(resolve(`dist/${name}.cjs`)))
    write(
      `${name}.mjs`,
      `import api from './${name}.cjs'\n\nexport const { ${names.join(', ')} } = api\nexport default api\n`,
    )
  }
}

/**
 * @param {string} name
 * @param {'cjs' | 'esm'} format
 * @param {import('esbuild').Plugin} sharedFiles
 * @param {import('esbuild').BuildOptions} options
 */
async function bundle(name, format, sharedFiles, options) {
  const { outputFiles } = await build({
    ...options,
    bundle: true,
    write: false,
    format,
    platform: 'node',
    target: 'node20',
    packages: 'external',
    external: ['#bundled-addon'],
    plugins: [sharedFiles, shellScripts],
  })
  const text = outputFiles[0].text
    // `require` is missing once a user bundles ours as an ES module, so Node's modules are got without it.
    .replaceAll(/\brequire\(("node:[\w/]+")\)/g, '(process.getBuiltinModule?.($1) ?? require($1))')
    // esbuild's helper would take whatever a program has added to `Object.prototype` for an export.
    .replace('for (var name in all)', 'for (var name of Object.keys(all))')
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'))
  const hash = createHash('sha256').update(version).update(text).digest('hex').slice(0, 16)
  write(`${name}.${format === 'cjs' ? 'cjs' : 'mjs'}`, text.replace('BUILD_HASH_PLACEHOLDER', hash))
}

/**
 * Leaves an unchanged file alone, as a running test may be reading it.
 *
 * @param {string} name
 * @param {string} text
 */
function write(name, text) {
  const path = `dist/${name}`
  if (!existsSync(path) || readFileSync(path, 'utf8') !== text) writeFileSync(path, text)
}
