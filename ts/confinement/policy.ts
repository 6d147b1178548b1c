// `workspacePolicy`: a sound confinement for work in one folder.

import { posix } from 'node:path'
import type { CommandDefaults, Confine, WorkspacePolicyOptions } from '../../index.js'
import type { Launcher } from '../handle/launcher.ts'
import { codedError } from '../protocol/errors.ts'
import { run } from '../run/run.ts'
import * as check from '../spec/check.ts'
import { checkConfine, rulesOf } from '../spec/confine.ts'
import { ownFiles, withoutTokens } from './git.ts'
import { surroundings, type Surroundings } from './home.ts'
import { layoutOf, type Layout } from './layout.ts'
import { isWithin, isWithinAny, plain } from './paths.ts'
import { inspect, type Repository } from './repository.ts'
import { protectedBy, respectingDefaults } from './runtime-rules.ts'
import type { Findings, Run } from './script.ts'
import { createConfinement } from './shared.ts'
import { survey } from './survey.ts'
import { withTmp } from './tmp.ts'
import { isShown, wishesOf, withWishes, type Lists, type Wishes } from './wishes.ts'
import { gitProtections, patterns } from './workspace.ts'
import { worktreeRules } from './worktrees.ts'

const gitAccess = check.oneOf('read', 'commit')

export async function workspacePolicy(
  runtime: Launcher,
  givenRoot: unknown,
  options: WorkspacePolicyOptions = {},
): Promise<Confine> {
  const folder = check.path(givenRoot, 'root')
  const { git, ...given } = check.fields(options, 'options', ['git', 'network', 'write', 'hide', 'except'])
  const mayCommit = check.optional(gitAccess, git, 'options.git') === 'commit'
  checkConfine(given, 'options')
  const { network = {} } = options

  const { confine: can, confinement: tier } = await runtime.capabilities()
  const hasMounts = tier !== 'broker'
  if (!can.readOnly || (typeof network === 'object' && !can.privateNetwork))
    await explainRefusal(runtime, network)
  const { cwd, env, user, inheritEnv, confine = {} } = runtime.withDefaults<CommandDefaults>({})
  const usualCwd = check.optional(check.path, cwd, 'cwd')
  const base = usualCwd === undefined || posix.isAbsolute(folder) ? '' : `${usualCwd}/`
  const runAsUser: Run = (spec) => run(runtime.start, { ...spec, env, user, inheritEnv })

  const found = await survey(
    runAsUser,
    base + folder,
    !can.sockets,
    runtime.isRemote ? undefined : process.execPath,
  )
  const [[root = folder] = []] = found('root')
  const usual: Confine = rulesOf(confine)
  const start = usualCwd !== undefined && posix.isAbsolute(usualCwd) ? usualCwd : root
  const everything = surroundings(found, root, !can.sockets, typeof network === 'object')
  const around = respectingDefaults(everything, usual, start)
  const wishes = wishesOf(options, root, around.home)
  const layout = layoutOf(found, root, around, wishes.write)
  const repository = await inspect(runAsUser, layout, around, hasMounts, async () => {
    const { paths } = await runtime
      .client()
      .query({ type: 'findLinks', patterns: patterns(layout).hide }, 'links')
    return paths.filter((link) => !isShown(wishes, link))
  })
  const rules = lists(found, around, layout, repository, wishes, mayCommit)
  // The exception that shows the workspace would also lift a default that keeps it from being changed.
  if (protectedBy(usual.readOnly, usual, start, around.home)(root))
    rules.write = rules.write.filter((path) => path !== root)
  // The caller may reach the workspace through a link in the hidden home.
  const alias = posix.normalize(`${base}${folder}/.`)
  if (posix.isAbsolute(alias) && !isWithin(alias, root) && !`${base}${folder}`.includes('..'))
    rules.except.push(plain(alias))
  return {
    ...withTmp(rules, root, hasMounts),
    network: structuredClone(network),
    ...(can.sockets && { sockets: 'own' }),
    ...(can.signals && { signals: 'own' }),
  }
}

function lists(
  found: Findings,
  around: Surroundings,
  layout: Layout,
  repository: Repository,
  wishes: Wishes,
  mayCommit: boolean,
): Lists {
  const { root, top, gitFolders } = layout
  // A place in the workspace is writable already. Naming it would follow a link that a command may have made.
  const more = [...(mayCommit ? gitFolders : []), ...wishes.write].filter((path) => !isWithin(path, root))
  const write = [root, ...more]
  const shownGit = gitFolders.filter((path) => mayCommit || !isWithin(path, top))
  const sources = [...repository.sources, ...around.sources]
  const [anywhere, linked] = [patterns(layout), repository.linked.map(plain)]
  const isOpened = (entry: string): boolean =>
    gitFolders.some((git) => isShown(wishes, git) && isWithin(entry, plain(git)))
  const worktrees = worktreeRules(found, layout, write, [...around.closed, '/tmp'], mayCommit)
  const forRepository = [
    ...gitProtections(layout, { ...repository, sources }, write, mayCommit),
    ...worktrees.readOnly,
  ].filter((entry) => !isOpened(entry))
  const settings = withoutTokens(repository.settings).filter(([path]) => !isOpened(plain(path)))
  const rules = withWishes(wishes, root, {
    write: [...write, ...around.devices],
    readOnly: [...anywhere.readOnly, ...forRepository],
    hide: [...[...around.closed, ...around.secret].map(plain), ...anywhere.hide, ...linked],
    except: [...[top, ...shownGit, ...around.shown].map(plain), ...anywhere.except, ...worktrees.except],
    overlay: around.overlay,
    contents: {
      ...around.contents,
      ...worktrees.contents,
      ...Object.fromEntries([...repository.tracked, ...settings]),
    },
  })
  const forGit = ownFiles(repository, top, [...wishes.hide, ...linked], wishes.shown)
  return { ...rules, contents: { ...rules.contents, ...(isWithinAny('/run', around.closed) && forGit) } }
}

/** Only an attempt gives the reason, and what an administrator could do about it. */
async function explainRefusal(runtime: Launcher, network: Confine['network']): Promise<never> {
  await (await createConfinement(runtime.client(), { readOnly: ['/'], network })).dispose()
  throw codedError('UNSUPPORTED', 'workspacePolicy: this machine has neither namespaces nor the broker')
}
