import { createHash } from 'node:crypto'
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, resolve } from 'node:path'
import { build } from 'esbuild'
import { TARGETS } from './targets.mjs'

/**
 * Keeps the core out of the other entries, which load it from its own file.
 *
 * @type {import('esbuild').Plugin}
 */
const sharedCore = {
  name: 'shared-core',
  setup(bundler) {
    bundler.onResolve({ filter: /\/core\.ts$/ }, ({ kind }) =>
      kind === 'entry-point' ? undefined : { path: './core.cjs', external: true },
    )
    // The core loads a large part from its own file, at its first use.
    bundler.onResolve({ filter: /^\.\/entries\// }, ({ path, kind }) =>
      kind === 'require-call' ? { path: `./${basename(path, '.ts')}.cjs`, external: true } : undefined,
    )
  },
}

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

/**
 * The core's first and last lines. `ts/thread.ts` says why one vm context's core can outlive it.
 *
 * @type {import('esbuild').BuildOptions}
 */
const CORE_OPTIONS = {
  // Vitest deletes the globals of a vm context that it has finished with.
  banner: { js: '"use strict";\nconst { AbortController, Buffer, process } = globalThis;' },
  footer: { js: 'module.exports = module.exports.firstCopy(module.exports);' },
}

/** What `ts/parts.ts` loads. */
const PARTS = ['bun-deno', 'confinement', 'forward', 'jobs', 'named', 'shell-session', 'wait']

export async function buildJavaScript() {
  mkdirSync('dist', { recursive: true })
  await bundle('ts/core.ts', 'cjs', CORE_OPTIONS)
  await Promise.all([
    ...PARTS.map((name) => bundle(`ts/entries/${name}.ts`, 'cjs', { banner: CORE_OPTIONS.banner })),
    ...['register', 'remote', 'doctor-actor'].map((name) => bundle(`ts/entries/${name}.ts`, 'cjs')),
    ...['vitest', 'dsh'].map((name) => bundle(`ts/entries/${name}.ts`, 'esm')),
    bundle('ts/entries/cli.ts', 'cjs', { banner: { js: '#!/usr/bin/env node' } }),
  ])
  chmodSync('dist/cli.cjs', 0o755)

  const requires = Object.values(TARGETS).flatMap(({ triple }) =>
    [`../native/spawnkeep.${triple}.node`, `spawnkeep-${triple}`].map(
      (id) => `  try { if (triple === '${triple}') return require('${id}') } catch {}\n`,
    ),
  )
  write('addon-bun.cjs', `module.exports = (triple) => {\n${requires.join('')}}\n`)
  write('addon-none.cjs', 'module.exports = undefined\n')
  // Node would take `module.exports = require(...)` for a re-export, and scan all of the core for its
  // names whenever this file is imported. That takes as long as loading the core does.
  write('index.cjs', "const { api } = require('./core.cjs')\n\nmodule.exports = api\n")
  for (const entry of ['index', 'remote']) {
    const names = Object.keys(createRequire(import.meta.url)(resolve(`dist/${entry}.cjs`)))
    write(
      `${entry}.mjs`,
      `import api from './${entry}.cjs'\n\nexport const { ${names.join(', ')} } = api\nexport default api\n`,
    )
  }
}

/**
 * @param {string} entry
 * @param {'cjs' | 'esm'} format
 * @param {import('esbuild').BuildOptions} [options]
 */
async function bundle(entry, format, options) {
  const { outputFiles } = await build({
    ...options,
    entryPoints: [entry],
    bundle: true,
    write: false,
    format,
    platform: 'node',
    target: 'node20',
    packages: 'external',
    external: ['#bundled-addon'],
    plugins: format === 'cjs' ? [sharedCore, shellScripts] : [sharedCore],
  })
  // `require` is missing once a user bundles ours as an ES module, so Node's modules are got without it.
  const text = outputFiles[0].text.replaceAll(
    /\brequire\(("node:[\w/]+")\)/g,
    '(process.getBuiltinModule?.($1) ?? require($1))',
  )
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'))
  const hash = createHash('sha256').update(version).update(text).digest('hex').slice(0, 16)
  write(
    `${basename(entry, '.ts')}.${format === 'cjs' ? 'cjs' : 'mjs'}`,
    text.replace('BUILD_HASH_PLACEHOLDER', hash),
  )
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
