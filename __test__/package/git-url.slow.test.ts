// An install from a git URL, which builds everything again.

import { cpSync, mkdtempSync } from 'node:fs'
import { expect, test } from 'vitest'
import { repository } from '../support/index.ts'
import { OK, project, root, sh } from '../support/outside.ts'

test('an install from a git URL builds, and works', { timeout: 1_200_000 }, () => {
  const [source, dir] = [mkdtempSync(`${root}/git-`), project()]
  const files = sh(repository, [
    'git',
    'ls-files',
    '--cached',
    '--others',
    '--exclude-standard',
    '--deduplicate',
  ])
    .trim()
    .split('\n')
  const deleted = sh(repository, ['git', 'ls-files', '--deleted']).split('\n')
  for (const file of files.filter((name) => !deleted.includes(name)))
    cpSync(`${repository}${file}`, `${source}/${file}`)
  sh(source, [
    'sh',
    '-c',
    'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm source',
  ])
  // A folder of its own, which keeps the dependencies' build from one run to the next. Optimising
  // would take most of the time, and show nothing about the install.
  const quick = { CARGO_PROFILE_RELEASE_OPT_LEVEL: '0', CARGO_PROFILE_RELEASE_LTO: 'off' }
  sh(dir, ['nice', 'npm', 'install', '--no-audit', '--no-fund', `git+file://${source}`], {
    env: { CARGO_TARGET_DIR: `${repository}target/git-install`, ...quick },
  })
  expect(sh(dir, [process.execPath, 'smoke.mjs'])).toBe(OK)
})
