// The last release, built from this repository's own history, so that a regression cannot hide.

import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, symlinkSync } from 'node:fs'
import { here } from './measure.mjs'
import { LAST_RELEASE } from './peers.mjs'

const { commit, folder } = LAST_RELEASE

/** Builds it, unless that has been done. */
export function buildLastRelease() {
  if (existsSync(`${folder}/dist/index.mjs`)) return
  mkdirSync(folder, { recursive: true })
  const input = execFileSync('git', ['archive', commit], { cwd: here('..'), maxBuffer: 2 ** 28 })
  execFileSync('tar', ['-x'], { cwd: folder, input })
  if (!existsSync(`${folder}/node_modules`)) symlinkSync(here('../node_modules'), `${folder}/node_modules`)
  execFileSync(process.execPath, ['scripts/build.mjs'], { cwd: folder, stdio: 'inherit' })
}
