// What `workspacePolicy` protects in the workspace and in the repository around it.

import { posix } from 'node:path'
import type { Layout } from './layout.ts'
import { distinct, isWithin, isWithinAny, plain } from './paths.ts'
import { EXAMPLES, RUNS_UNASKED, SECRETS } from './places.ts'
import type { Repository } from './repository.ts'

/** In a git folder, what makes git run a program or leads it to another repository. A `*` lets each be absent. */
const GIT_SETTINGS = ['hooks*', 'hooks*/*', 'config.worktree*', 'commondir*', 'gitdir*']
const WORKTREE_SETTINGS = ['config.worktree', 'commondir', 'gitdir'].map((name) => `worktrees/*/${name}`)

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
