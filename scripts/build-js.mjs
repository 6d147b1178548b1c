import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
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
  },
}

/**
 * Gets Node's modules without `require`, which is missing once a user bundles ours as an ES module.
 *
 * @type {import('esbuild').Plugin}
 */
const builtins = {
  name: 'builtins',
  setup(bundler) {
    bundler.onResolve({ filter: /^node:/ }, ({ path, namespace }) =>
      namespace === 'builtin' ? { path, external: true } : { path, namespace: 'builtin' },
    )
    bundler.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule?.('${path}') ?? require('${path}')`,
    }))
  },
}

export async function buildJavaScript() {
  mkdirSync('dist', { recursive: true })
  await bundle('ts/core.ts', 'cjs')
  await Promise.all([bundle('ts/entries/register.ts', 'cjs'), bundle('ts/entries/remote.ts', 'cjs')])
  await Promise.all([bundle('ts/entries/vitest.ts', 'esm'), bundle('ts/entries/dsh.ts', 'esm')])

  const requires = Object.values(TARGETS).flatMap(({ triple }) =>
    [`../native/spawnkeep.${triple}.node`, `spawnkeep-${triple}`].map(
      (id) => `  try { if (triple === '${triple}') return require('${id}') } catch {}\n`,
    ),
  )
  write('addon-bun.cjs', `module.exports = (triple) => {\n${requires.join('')}}\n`)
  write('addon-none.cjs', 'module.exports = undefined\n')
  write('index.cjs', "module.exports = require('./core.cjs').api\n")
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
 */
async function bundle(entry, format) {
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    write: false,
    format,
    platform: 'node',
    target: 'node20',
    packages: 'external',
    external: ['#bundled-addon'],
    plugins: format === 'cjs' ? [sharedCore, builtins] : [sharedCore],
  })
  write(`${basename(entry, '.ts')}.${format === 'cjs' ? 'cjs' : 'mjs'}`, outputFiles[0].text)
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
