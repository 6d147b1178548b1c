// Copies the package to where any user can read it, and makes a home for all scratch folders.

import { chmodSync, cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

export default function stage() {
  // A socket's path has at most 104 bytes on macOS, and the user's own temporary folder would take half of them.
  const base = process.platform === 'darwin' ? '/tmp' : tmpdir()
  const root = realpathSync.native(mkdtempSync(join(base, 'sk-test-')))
  chmodSync(root, 0o1777)
  mkdirSync(join(root, 'node_modules/spawnkeep'), { recursive: true })
  for (const name of ['package.json', 'index.d.ts', 'types', 'dist', 'native']) {
    cpSync(name, join(root, 'node_modules/spawnkeep', name), { recursive: true })
  }
  cpSync(process.execPath, join(root, process.platform === 'win32' ? 'node.exe' : 'node'))
  cpSync('__test__/fixtures/actor.cjs', join(root, 'actor.cjs'))
  process.env.SPAWNKEEP_TEST_ROOT = root
  return () => rmSync(root, { recursive: true, force: true, maxRetries: 10 })
}
