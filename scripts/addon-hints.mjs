// The two files behind `#bundled-addon`. The loader works out its paths as it runs, which no bundler can
// follow, so these name every binary in a form that one can.

import { executableName, TARGETS } from './targets.mjs'

const targets = Object.values(TARGETS)

/** `bun build --compile` embeds what is required, and the loader then calls this function. */
const requires = targets.flatMap(({ triple }) =>
  [`../native/spawnkeep.${triple}.node`, `@spawnkeep/${triple}`].map(
    (id) => `  try { if (triple === '${triple}') return require('${id}') } catch {}\n`,
  ),
)

/**
 * ncc and `@vercel/nft` take along each of these files that exists, and the loader finds them by itself, so
 * the function is never called. They are paths and not `require` calls, which would fail an esbuild bundle.
 * A platform package is beside this one under npm and pnpm, or inside it after a conflict of versions.
 */
const paths = [
  ...targets.flatMap(({ triple }) =>
    ['../native', `../../@spawnkeep/${triple}`, `../node_modules/@spawnkeep/${triple}`].map(
      (folder) => `${folder}/spawnkeep.${triple}.node`,
    ),
  ),
  ...['linux-x64', 'linux-arm64'].map((machine) => `../native/${executableName(machine)}`),
].map((path) => `  __dirname + '/${path}',\n`)

/** @type {Record<string, string>} */
export const ADDON_HINTS = {
  'addon-bun.cjs': `exports.embedded = (triple) => {\n${requires.join('')}}\n`,
  'addon-traced.cjs': `exports.files = () => [\n${paths.join('')}]\n`,
}
