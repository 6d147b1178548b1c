// An ordinary user with a made-up, lived-in home. Every secret in it is a dummy that holds `DUMMY`.
//
// The user's commands run on a far side that is this machine, since only a process of that user gets the
// confinement that such a user gets. It takes `SPAWNKEEP_CONFINEMENT` from the tests' environment.

import { execFile, execFileSync } from 'node:child_process'
import { chmodSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { promisify } from 'node:util'
import { capabilities, createRuntime } from 'spawnkeep'
import { viaCommand } from 'spawnkeep/remote'
import { describe, test } from 'vitest'
import { folderWith } from './confinement.ts'
import { bash, isRoot, stage } from './index.ts'

export const HOME_SECRETS = `.bash_history .local/share/fish/fish_history .mozilla/firefox/p/logins.json
  .config/google-chrome/Default/Cookies .cache/mozilla/page .cache/huggingface/token .claude.json .codex/config.toml
  .config/composer/auth.json .config/gh/hosts.yml .cargo/credentials.toml .gradle/daemon/log .git-credentials .ssh/id
  .env other-project/.env Documents/taxes.txt`.split(/\s+/)

const GITCONFIG = `[user]
  name = Dummy
  email = dummy@example.invalid
[init]
  defaultBranch = main
[github]
  token = DUMMY
[http "https://example.invalid/"]
  extraHeader = Authorization: Basic DUMMY
[url "https://me:DUMMY@example.invalid/"]
  insteadOf = example:
`

const NOBODY = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups']

const hasPolicy = process.env.CI || (await capabilities()).confine.privateNetwork

/** A suite that needs `workspacePolicy`. It has its own ordinary user, so the pass without privileges would only repeat it. */
export function describePolicy(name, body) {
  if (hasPolicy && !process.env.SPAWNKEEP_TEST_UNPRIVILEGED) describe(name, body)
  else test.skip(name)
}

/** `wrapper` goes before the far side's shell. The caller is to `close` the result. */
export function livedIn({ files = {}, env = {}, wrapper = [], defaults } = {}) {
  // A private /tmp would hide a home under it, whatever the policy said.
  const home = mkdtempSync('/var/tmp/sk-home-')
  const secrets = Object.fromEntries(HOME_SECRETS.map((name) => [name, `DUMMY ${name}\n`]))
  folderWith({ ...secrets, '.gitconfig': GITCONFIG, ...files }, home)
  mkdirSync(`${home}/.local/bin`, { recursive: true })
  symlinkSync(`${stage}/node`, `${home}/.local/bin/node`)
  chmodSync(home, 0o755)
  if (isRoot()) execFileSync('chown', ['-hR', '65534:65534', home])

  const { SPAWNKEEP_CONFINEMENT } = process.env
  const variables = {
    HOME: home,
    PATH: `${home}/.local/bin:${home}/.cargo/bin:/usr/bin:/bin`,
    LANG: 'C.UTF-8',
    ...(SPAWNKEEP_CONFINEMENT && { SPAWNKEEP_CONFINEMENT }),
    ...(typeof env === 'function' ? env(home) : env),
  }
  const asUser = [
    ...(isRoot() ? NOBODY : []),
    'env',
    '-i',
    '-C',
    home,
    ...Object.entries(variables).map((pair) => pair.join('=')),
  ]
  const runtime = createRuntime({ transport: viaCommand([...asUser, ...wrapper, 'sh']), defaults })

  /** Runs a script unconfined, as the user would. It must succeed. */
  async function outside(script, cwd = home) {
    // bash would take the socket on its stdin for a remote login, and read .bashrc.
    const argv = [...asUser.slice(1), 'bash', '--norc', '-ec', `cd "$1"\n${script}`, 'bash', cwd]
    return (await promisify(execFile)(asUser[0], argv, { timeout: 120_000 })).stdout
  }

  /** Runs a script under a new policy. */
  async function inside(script, cwd, options) {
    const confine = await runtime.workspacePolicy(cwd, options)
    return runtime.run({ argv: bash(script), cwd, confine, timeoutMs: 60_000 })
  }

  let count = 0
  /** A new folder in the home, in which `script` has run. */
  async function project(script = '') {
    const root = `${home}/src/${++count}`
    await outside(`mkdir -p '${root}'; cd '${root}'\n${script}`)
    return root
  }

  async function close() {
    await runtime.dispose()
    rmSync(home, { recursive: true, force: true })
  }
  return { home, runtime, outside, inside, project, close }
}

/** Makes the folder a repository with one commit, of the file `a`. */
export const REPOSITORY = 'git init -q; echo a >a; git add a; git commit -qm a\n'
