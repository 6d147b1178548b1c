// Programs from conda-forge, in a folder of their own.

import { run, succeeds } from './bench.mjs'

/**
 * @param {string} folder It must not exist yet.
 * @param {string[]} packages Each with its version, as in `powershell=7.6.6`.
 * @param {string[]} [options] For `micromamba create`.
 */
export function install(folder, packages, options = []) {
  if (!succeeds(['micromamba', '--version']))
    throw new Error(`this needs micromamba, to install ${packages.join(' and ')}`)
  const always = ['--yes', '--quiet', '--channel=conda-forge', `--prefix=${folder}`]
  run(['micromamba', 'create', ...always, ...options, ...packages])
}
