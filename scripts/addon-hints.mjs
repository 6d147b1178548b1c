// The loader works out its paths as it runs, which no bundler can follow. So these generated files name every
// binary in a form that one can. Two are behind `#bundled-addon`, and one is in each platform package.

import { executableName, TARGETS } from './targets.mjs'

const targets = Object.values(TARGETS)

/** `bun build --compile` embeds what is required, and the loader then calls this function. */
const requires = targets.flatMap(({ triple }) =>
  ['../native', `@spawnkeep/${triple}`].map(
    (folder) =>
      `  try { if (triple === '${triple}') return require('${folder}/spawnkeep.${triple}.node') } catch {}\n`,
  ),
)

/**
 * ncc and `@vercel/nft` take along each of these files that exists, and the loader finds them by itself, so this is
 * never run. It requires no addon, since that would fail an esbuild bundle. ncc looks for paths only in a `.js` file.
 */
const mentions = [
  ...targets.map(({ triple }) => `spawnkeep.${triple}.node`),
  ...['linux-x64', 'linux-arm64'].map(executableName),
]
  .map((name) => `  take(__dirname + '/../native/${name}')\n`)
  .concat(targets.map(({ triple }) => `  try { take(require('@spawnkeep/${triple}')) } catch {}\n`))

/** @type {Record<string, string>} */
export const ADDON_HINTS = {
  'addon-bun.cjs': `exports.embedded = (triple) => {\n${requires.join('')}}\n`,
  'addon-traced.js': `exports.traced = (take) => {\n${mentions.join('')}}\n`,
}

/** @type {(triple: string) => string} A platform package's main file. The tools follow no path that leaves a package. */
export const platformHint = (triple) => `module.exports = __dirname + '/spawnkeep.${triple}.node'\n`
