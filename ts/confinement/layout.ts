// Where the workspace lies among repositories, and which git folders are its own.

import type { Surroundings } from './home.ts'
import { distinct, isWithin, isWithinAny } from './paths.ts'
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
