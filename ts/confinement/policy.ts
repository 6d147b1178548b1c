// `workspacePolicy`: a sound confinement for work in one folder.

import { posix } from 'node:path'
import type { CommandDefaults, Confine, WorkspacePolicyOptions } from '../../index.js'
import type { Launcher } from '../handle/launcher.ts'
import { codedError } from '../protocol/errors.ts'
import { run } from '../run/run.ts'
import * as check from '../spec/check.ts'
import { path as checkPath } from '../spec/command.ts'
import { checkConfine } from '../spec/confine.ts'
import { createConfinement } from './shared.ts'
import { survey, type Survey } from './survey.ts'

/** Where well-known tools keep credentials, under the home folder. */
const CREDENTIALS = [
  '.ssh .gnupg .netrc .git-credentials .password-store .local/share/keyrings .pgpass .vault-token',
  '.aws .azure .kube .docker .terraform.d/credentials.tfrc.json',
  '.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials',
  '.claude/.credentials.json .codex/auth.json .cache/huggingface/token',
].flatMap((names) => names.split(' '))

/** Likewise, under `XDG_CONFIG_HOME` or `~/.config`. */
const CONFIGURED_CREDENTIALS = ['gcloud', 'gh', 'glab-cli', 'git/credentials', 'op', 'rclone']

/** The sockets of services that would act outside the confinement for whoever asks. */
const SERVICES = [
  '/run/docker.sock /var/run/docker.sock /run/containerd /run/podman /run/libvirt /run/snapd.socket',
  '/run/dbus /run/systemd/private /run/screen',
].flatMap((names) => names.split(' '))

const gitAccess = check.oneOf('read', 'commit')

export async function workspacePolicy(
  runtime: Launcher,
  root: unknown,
  options: WorkspacePolicyOptions = {},
): Promise<Confine> {
  const folder = checkPath(root, 'root')
  const given = check.fields(options, 'options', ['git', 'network'])
  const mayCommit = check.optional(gitAccess, given.git, 'options.git') === 'commit'
  const { network = {} } = options
  checkConfine({ network }, 'options')

  const { confine: can } = await runtime.capabilities()
  if (!can.readOnly || (typeof network === 'object' && !can.privateNetwork))
    await explainRefusal(runtime, network)
  const { cwd, env, user } = runtime.withDefaults<CommandDefaults>({})
  const base = cwd === undefined || posix.isAbsolute(folder) ? '' : `${checkPath(cwd, 'cwd')}/`
  const found = await survey((spec) => run(runtime.start, { ...spec, env, user }), base + folder)

  const outerGit = found.gitFolders.filter((path) => !isWithin(path, found.root))
  const outerSettings = found.gitSettings.filter(
    (path) => !found.gitFolders.some((git) => isWithin(path, git)),
  )
  const secrets = [...credentials(found), ...namedTrees(found), ...(can.sockets ? [] : services(found))]
  return {
    write: [found.root, ...(mayCommit ? outerGit : []), ...found.devices],
    readOnly: mayCommit ? found.gitSettings : [...found.gitFolders, ...outerSettings],
    hide: [...new Set([...found.envFiles, ...secrets.filter((path) => !isWithin(found.root, path))])],
    tmp: 'private',
    network: structuredClone(network),
    ...(can.sockets && { sockets: 'own' }),
    ...(can.signals && { signals: 'own' }),
  }
}

/** Only an attempt gives the reason, and what an administrator could do about it. */
async function explainRefusal(runtime: Launcher, network: Confine['network']): Promise<never> {
  await (await createConfinement(runtime.client(), { tmp: 'private', network })).dispose()
  throw codedError('UNSUPPORTED', 'workspacePolicy: this machine cannot make the namespaces that it needs')
}

function credentials({ homes, env }: Survey): string[] {
  const configs = [...homes.map((home) => posix.join(home, '.config')), env.XDG_CONFIG_HOME ?? []].flat()
  return [
    ...homes.flatMap((home) => CREDENTIALS.map((name) => posix.join(home, name))),
    ...configs.flatMap((config) => CONFIGURED_CREDENTIALS.map((name) => posix.join(config, name))),
  ]
}

/** For a kernel that cannot refuse sockets as such. The user's runtime folder has those of D-Bus, systemd and most agents. */
function services({ uid, env }: Survey): string[] {
  return [...SERVICES, `/run/user/${uid}`, env.XDG_RUNTIME_DIR ?? [], env.SSH_AUTH_SOCK ?? []].flat()
}

function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(posix.join(folder, '/'))
}

/** Whoever can reach these folders can end the user's named trees, and read their command lines. */
function namedTrees({ uid, env }: Survey): string[] {
  return [`/var/tmp/spawnkeep-named-${uid}`, ...(env.SPAWNKEEP_NAMED_DIR ? [env.SPAWNKEEP_NAMED_DIR] : [])]
}
