// Projects outside the checkout, in which to install the package.

import { execFileSync } from 'node:child_process'
import { chmodSync, cpSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { afterAll } from 'vitest'
import { forRegistry, repository, write } from './index.ts'

// Not under the stage, where `spawnkeep` would resolve whatever was installed.
export const root = mkdtempSync(`${tmpdir()}/sk-install-`)
chmodSync(root, 0o755)
afterAll(() => rmSync(root, { recursive: true, force: true }))

const env = Object.fromEntries(
  Object.entries({ ...process.env, ...forRegistry }).filter(
    ([name]) => !/^npm_(package|lifecycle|config_local)|^INIT_CWD/i.test(name),
  ),
)
export const sh = (cwd, [file, ...args], more) =>
  execFileSync(file, args, {
    cwd,
    encoding: 'utf8',
    stdio: 'pipe',
    timeout: 900_000,
    ...more,
    env: { ...env, ...more?.env },
  })
export const npmInstall = (cwd, ...args) => sh(cwd, ['npm', 'install', '--no-audit', '--no-fund', ...args])
export const OK = 'ok: subreaper\n'

export function project() {
  const dir = mkdtempSync(`${root}/p-`)
  chmodSync(dir, 0o755)
  write(dir, 'package.json', '{ "private": true }')
  cpSync(`${repository}scripts/smoke.mjs`, `${dir}/smoke.mjs`)
  return dir
}
