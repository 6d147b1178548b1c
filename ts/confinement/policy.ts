// `workspacePolicy`: a sound confinement for work in one folder.

import { posix } from 'node:path'
import type { CommandDefaults, Confine, WorkspacePolicyOptions } from '../../index.js'
import type { Launcher } from '../handle/launcher.ts'
import { codedError } from '../protocol/errors.ts'
import { run } from '../run/run.ts'
import * as check from '../spec/check.ts'
import { checkConfine } from '../spec/confine.ts'
import { ownFiles } from './git.ts'
import { surroundings } from './home.ts'
import { distinct, isWithin, isWithinAny, matches, plain } from './paths.ts'
import { inspect } from './repository.ts'
import type { Run } from './script.ts'
import { createConfinement } from './shared.ts'
import { survey } from './survey.ts'
import { gitProtections, layoutOf, patterns } from './workspace.ts'

/** The caller's lists, with absolute paths. */
type Wishes = Record<'write' | 'hide' | 'except', string[]>

type Lists = Record<'write' | 'hide' | 'except' | 'readOnly' | 'overlay', string[]> & {
  contents: Record<string, string>
}

const gitAccess = check.oneOf('read', 'commit')

export async function workspacePolicy(
  runtime: Launcher,
  givenRoot: unknown,
  options: WorkspacePolicyOptions = {},
): Promise<Confine> {
  const folder = check.path(givenRoot, 'root')
  const { git, ...rules } = check.fields(options, 'options', ['git', 'network', 'write', 'hide', 'except'])
  const mayCommit = check.optional(gitAccess, git, 'options.git') === 'commit'
  checkConfine(rules, 'options')
  const { network = {} } = options

  const { confine: can } = await runtime.capabilities()
  if (!can.readOnly || (typeof network === 'object' && !can.privateNetwork))
    await explainRefusal(runtime, network)
  const { cwd, env, user, inheritEnv } = runtime.withDefaults<CommandDefaults>({})
  const base = cwd === undefined || posix.isAbsolute(folder) ? '' : `${check.path(cwd, 'cwd')}/`
  const runAsUser: Run = (spec) => run(runtime.start, { ...spec, env, user, inheritEnv })

  const found = await survey(runAsUser, base + folder, !can.sockets)
  const paths = (kind: string): string[] => found(kind).map(([path]) => path)
  const [root = folder] = paths('root')
  const around = surroundings(found, root, !can.sockets, typeof network === 'object')
  const wishes = wishesOf(options, root, around.home)
  const layout = layoutOf(found, root, around, wishes.write)
  const { top, gitFolders } = layout
  const outerGit = gitFolders.filter((path) => !isWithin(path, top))
  const hidden = [...around.closed, ...around.secret].map(plain)
  const userFiles = [around.ignoreFile, around.attributesFile].filter(
    (path) => path.startsWith('/') && !isWithin(path, root),
  )
  const repository = await inspect(
    runAsUser,
    root,
    { hide: hidden, except: [root, top, ...outerGit, ...userFiles].map(plain), tmp: 'private' },
    { ...around, top, gitFolder: gitFolders.at(-1) },
  )

  // A place in the workspace is writable already. Naming it would follow a link that a command may have made.
  const more = wishes.write.filter((path) => !isWithin(path, root))
  const write = [root, ...(mayCommit ? gitFolders.filter((path) => !isWithin(path, root)) : []), ...more]
  const sources = [...repository.sources, ...paths('source').filter((path) => !(path in around.contents))]
  const anywhere = patterns(layout)
  const linked = repository.linked.map(plain)
  const lists = withWishes(wishes, root, {
    write: [...write, ...paths('device')],
    readOnly: [...anywhere.readOnly, ...gitProtections(layout, { ...repository, sources }, write, mayCommit)],
    hide: [...hidden, ...anywhere.hide, ...linked],
    except: [
      ...[top, ...(mayCommit ? gitFolders : outerGit), ...around.shown].map(plain),
      ...anywhere.except,
    ],
    overlay: around.overlay,
    contents: { ...around.contents, ...Object.fromEntries(repository.tracked) },
  })
  const shown = [...wishes.except, ...wishes.write.map(plain)]
  const forGit = ownFiles(repository, top, [...wishes.hide, ...linked], shown)
  return {
    ...lists,
    contents: { ...lists.contents, ...(isWithinAny('/run', around.closed) && forGit) },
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

function wishesOf(
  { write = [], hide = [], except = [] }: WorkspacePolicyOptions,
  root: string,
  home: string,
): Wishes {
  const absolute = (entry: string, escape: (path: string) => string): string =>
    entry.startsWith('~/')
      ? posix.join(escape(home), entry.slice(2))
      : posix.join(posix.isAbsolute(entry) ? '/' : escape(root), entry)
  return {
    write: write.map((entry) => posix.resolve(absolute(entry, String))),
    hide: hide.map((entry) => absolute(entry, plain)),
    except: except.map((entry) => absolute(entry, plain)),
  }
}

/** Adds the caller's lists, and takes out each of the policy's entries that would beat one of them. */
function withWishes(wishes: Wishes, root: string, own: Lists): Lists {
  const shown = [...wishes.except, ...wishes.write.map(plain)]
  const isShown = (path: string): boolean => shown.some((entry) => matches(entry, path))
  const isHidden = (path: string): boolean => wishes.hide.some((entry) => matches(entry, path, true))
  const files = Object.entries(own.contents).filter(([path]) => !isShown(path) && !isHidden(path))
  const keepsExcept = (entry: string): boolean =>
    entry.includes('/**/') ? !wishes.hide.includes(entry) : !isHidden(entry)
  return {
    write: distinct(own.write),
    readOnly: distinct(own.readOnly.filter((entry) => !isShown(entry.replace(/\*?\/\*$/, '')))),
    hide: distinct([...own.hide, ...wishes.hide]),
    except: distinct([plain(root), ...own.except.filter(keepsExcept), ...shown]),
    overlay: own.overlay.filter((path) => !isHidden(path) && !isWithinAny(path, wishes.write)),
    contents: Object.fromEntries(files),
  }
}
