// Splits `ts/` into the files of `dist/`. A module's path decides which file holds it, and no other has a copy.

import { posix, relative, sep } from 'node:path'
import { build } from 'esbuild'
import { modulesIn } from './layers.mjs'

/** The features that are loaded at their first use. With all of them in the core, an import takes 6 ms longer. */
const FEATURES = ['bun-deno', 'confinement', 'files', 'forward', 'jobs', 'named', 'shell', 'terminal', 'wait']

/** The folders that hold no shared state, and go into the entry that imports them. */
const WITH_THEIR_ENTRY = ['entries', 'cli', 'dsh', 'remote']

/** `register` has its own copy of these, so that it loads the core only for the first child. */
const IN_THE_STUB = /^(child-process\/(hooks|recognise|register|warning)|support\/thread)\.ts$/

/** @type {(module: string) => string | undefined} */
function bundleOf(module) {
  const folders = module.split('/').slice(0, -1)
  if (WITH_THEIR_ENTRY.includes(folders[0] ?? '')) return undefined
  return FEATURES.find((feature) => folders.includes(feature)) ?? 'core'
}

/** @type {(path: string) => string} */
const moduleAt = (path) => relative('ts', path).replaceAll(sep, '/')

/** @type {(importer: string, path: string) => string} */
const resolveFrom = (importer, path) => posix.join(importer, '..', path)

/**
 * Reads what every module exports and imports.
 *
 * @returns {Promise<{ sources: Map<string, string>, plugin(entry: string, format: string): import('esbuild').Plugin }>}
 * `sources` has the source of each shared file: it exports, by their paths, the modules that other files import.
 * `plugin` leads those imports there.
 */
export async function planBundles() {
  const { metafile } = await build({
    entryPoints: modulesIn('ts').map((module) => `ts/${module}`),
    bundle: true,
    external: ['*'],
    format: 'esm',
    platform: 'node',
    outdir: 'unwritten',
    write: false,
    metafile: true,
  })
  /** @type {Map<string, string[]>} */
  const exportsOf = new Map()
  const shared = new Set(['api/api.ts', 'support/thread.ts'])
  for (const { entryPoint = '', exports, imports } of Object.values(metafile.outputs)) {
    const module = moduleAt(entryPoint)
    exportsOf.set(module, exports)
    for (const { path, kind } of imports.filter((each) => /^\..*\.ts$/.test(each.path))) {
      const target = resolveFrom(module, path)
      if (bundleOf(target) === undefined || bundleOf(target) === bundleOf(module)) continue
      if (bundleOf(module) === 'core' && kind !== 'require-call')
        throw new Error(`${module} is in the core, so it must load ${target} with lazy()`)
      shared.add(target)
    }
  }

  /** @type {Map<string, string>} */
  const sources = new Map()
  for (const [index, module] of [...shared].toSorted().entries()) {
    const name = bundleOf(module) ?? ''
    // A plain object is quicker to load than a namespace, which has a getter for each name.
    const members = exportsOf.get(module)?.map((member) => `${member}: module${index}.${member}`)
    const source = `import * as module${index} from './${module}'
      const exports${index} = { ${members?.join(', ')} }
      export { exports${index} as '${module}' }\n`
    sources.set(name, (sources.get(name) ?? '') + source)
  }

  /** @type {(entry: string, format: string) => import('esbuild').Plugin} */
  const plugin = (entry, format) => ({
    name: 'shared-files',
    setup(bundler) {
      bundler.onResolve({ filter: /^\..*\.ts$/ }, ({ path, resolveDir, kind }) => {
        const module = moduleAt(`${resolveDir}/${path}`)
        const isOwn = [undefined, entry].includes(bundleOf(module))
        if (isOwn || (entry === 'register' && IN_THE_STUB.test(module))) return undefined
        return { path: module, namespace: kind === 'require-call' ? 'lazy' : 'shared' }
      })
      bundler.onResolve({ filter: /^\.\/[\w-]+\.cjs$/ }, ({ path }) => ({ path, external: true }))
      const required = (/** @type {string} */ module) => `require('./${bundleOf(module)}.cjs')['${module}']`
      bundler.onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => ({
        contents: `module.exports = ${required(path)}`,
      }))
      // Vitest evaluates a setup file anew for each test file. Through `require`, the core is shared all the same.
      const inModule =
        "import { createRequire } from 'node:module'\nconst require = createRequire(import.meta.url)\n"
      bundler.onLoad({ filter: /./, namespace: 'shared' }, ({ path }) => ({
        contents: `${format === 'esm' ? inModule : ''}export const { ${exportsOf.get(path)?.join(', ')} } = ${required(path)}`,
      }))
    },
  })
  return { sources, plugin }
}
