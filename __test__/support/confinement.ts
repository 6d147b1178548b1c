// Workspaces and servers for the tests of confinement and forwarding. Every server is on the loopback.

import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { dirname, join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { capabilities } from 'spawnkeep'
import { onTestFinished } from 'vitest'
import { scratch, stage } from './index.ts'

/** Whether the tests' commands get the broker in place of namespaces, as with `SPAWNKEEP_CONFINEMENT=broker`. */
export const isBrokered = (await capabilities()).confinement === 'broker'

/** What a shell needs in order to run. */
export const SYSTEM = ['/usr', '/bin', '/lib', '/lib64', '/etc'].filter((path) => existsSync(path))

/** A new folder with these files in it. */
export function folderWith(files = {}, root = scratch()) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true })
    writeFileSync(join(root, name), text)
  }
  return root
}

export const GIT_ENV = {
  PATH: '/usr/bin:/bin',
  GIT_CONFIG_GLOBAL: '/dev/null',
  ...Object.fromEntries(
    ['AUTHOR', 'COMMITTER'].flatMap((role) => [
      [`GIT_${role}_NAME`, 'test'],
      [`GIT_${role}_EMAIL`, 'test@example.com'],
    ]),
  ),
}

export const git = (cwd, ...args) => execFileSync('git', args, { cwd, env: GIT_ENV, encoding: 'utf8' })

/** A repository that tracks `a.txt` and `.env.example`, and does not track `.env`. */
export function workspace(root = scratch()) {
  folderWith({ 'a.txt': 'one\n', '.env.example': 'EXAMPLE=1\n' }, root)
  git(root, 'init', '--quiet', '--initial-branch=main')
  git(root, 'add', '.')
  git(root, 'commit', '--quiet', '--message=first')
  return folderWith({ '.env': 'SECRET=1\n' }, root)
}

/** The rules, changed so that the tests' copy of Node is not hidden with the rest of `/tmp`. */
export const withNode = (confine) => ({
  ...confine,
  except: [...(confine.except ?? []), `${stage}/node`, `${stage}/actor.cjs`],
})

/** Starts an HTTP server that lasts for this test, and resolves with its port. */
export async function serve(answer = (_, response) => response.end('hello'), host = '127.0.0.1') {
  const server = createServer(answer).listen(0, host)
  onTestFinished(() => (server.closeAllConnections(), void server.close()))
  await once(server, 'listening')
  return server.address().port
}

/** Sends `bytes`, closes that direction, and resolves with all that comes back. */
export function exchange({ address, port }, bytes) {
  return buffer(connect({ host: address, port, allowHalfOpen: true }).end(bytes))
}
