// What `workspacePolicy` protects in the workspace and in the repository around it.

import { posix } from 'node:path'
import type { Surroundings } from './home.ts'
import { distinct, isWithin, isWithinAny, plain } from './paths.ts'
import { EXAMPLES, RUNS_UNASKED, SECRETS } from './places.ts'
import type { Repository } from './repository.ts'
import type { Findings } from './script.ts'

export interface Layout {
  root: string
  /** The top of the repository that the workspace is in, or else the workspace. */
  top: string
  /** Where secrets are looked for. A command that makes a repository of its own must not narrow that. */
  searched: string[]
  /** The repository's git folder, and the one that its worktrees share, as far as they are known to be its own. */
  gitFolders: string[]
}

/** In a git folder, what makes git run a program or leads it to another repository. A `*` lets each be absent. */
const GIT_SETTINGS = ['hooks*', 'hooks*/*', 'config.worktree*', 'commondir*', 'gitdir*']
const WORKTREE_SETTINGS = ['config.worktree', 'commondir', 'gitdir'].map((name) => `worktrees/*/${name}`)

export function layoutOf(
  found: Findings,
  root: string,
  { homes, closed }: Surroundings,
  writable: string[],
): Layout {
  // A home that is a repository, as for its dotfiles, is not the workspace's to show.
  const repositories = found('repository').filter(
    ([top]) => top === root || !homes.some((home) => isWithin(home, top)),
  )
  const [[top = root, git = ''] = []] = repositories
  const shared = found('pointsBack').find(([folder]) => folder === top)?.[1]
  const isOwn = git === `${top}/.git` || (git !== root && isWithin(git, root))
  const pointsBack = shared !== undefined && !isWithinAny(git, [root, ...writable])
  const outer = repositories
    .map(([folder]) => folder)
    .filter((folder) => !isWithinAny(folder, [...closed, '/tmp']))
  const folders = distinct([root, top, ...outer])
  const leadsTo = (from: string, to: string): boolean =>
    from !== to && isWithin(to, from) && !/\/(node_modules|\.git)(\/|$)/.test(to.slice(from.length))
  return {
    root,
    top,
    searched: folders.filter((folder) => !folders.some((other) => leadsTo(other, folder))),
    gitFolders: isOwn ? [git] : pointsBack ? distinct([git, shared]) : [],
  }
}

/** The entries for the names that are protected at any depth. */
export function patterns({ searched }: Layout): Record<'hide' | 'except' | 'readOnly', string[]> {
  const anywhere = (names: string[]): string[] =>
    searched.flatMap((folder) => names.map((name) => posix.join(plain(folder), '**', name)))
  return {
    hide: anywhere(SECRETS),
    except: anywhere([...EXAMPLES, ...SECRETS.map((name) => `${name}/`)]),
    readOnly: anywhere(RUNS_UNASKED),
  }
}

/** The entries for what this repository's git runs. A command can change only what is in `writable`. */
export function gitProtections(
  { root, gitFolders }: Layout,
  repository: Repository,
  writable: string[],
  mayCommit: boolean,
): string[] {
  const isAtRisk = (path: string): boolean => isWithinAny(path, writable) && !isWithin(root, path)
  const settings = (folder: string): string[] =>
    [...GIT_SETTINGS, ...WORKTREE_SETTINGS].map((name) => `${plain(folder)}/${name}`)
  return distinct([
    ...(mayCommit
      ? [
          ...distinct([...gitFolders, ...repository.gitFolders]).flatMap(settings),
          ...repository.gitFolders.map((folder) => `${plain(folder)}/config`),
        ]
      : gitFolders.filter(isAtRisk).flatMap((folder) => [plain(folder), `${plain(folder)}/hooks/*`])),
    // A hook may be a link to a script elsewhere, and the pattern protects that too.
    ...repository.hooks.filter(isAtRisk).map((folder) => `${plain(folder)}/*`),
    ...repository.sources.filter(isAtRisk).map(plain),
  ])
}
