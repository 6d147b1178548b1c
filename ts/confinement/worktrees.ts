// A repository's other worktrees. Their files are hidden, so git inside would take them for deleted, and
// `git worktree prune` would then remove their index, HEAD and reflog from the shared git folder.

import { posix } from 'node:path'
import type { Layout } from './layout.ts'
import { isWithinAny, plain } from './paths.ts'
import type { Findings } from './script.ts'

/**
 * A function for the survey, which lists the worktrees of a git folder. A command may have written where one is
 * said to be, so it counts only if it points back. Either path may be relative.
 */
export const LIST_WORKTREES = `
list_worktrees() (
  for record in "$1"/worktrees/*; do
    cd -P -- "$record" && [ "$PWD" = "$record" ] && [ -f gitdir ] && IFS= read -r there <gitdir || continue
    cd -P -- "\${there%/.git}" && [ -f .git ] && IFS= read -r back <.git || continue
    [ "\${back#gitdir: }" -ef "$record" ] && say worktree "$record" "$PWD"
  done
)`

export interface WorktreeRules {
  readOnly: string[]
  except: string[]
  contents: Record<string, string>
}

/** `unseen` are the folders that the policy hides. */
export function worktreeRules(
  found: Findings,
  { top, gitFolders }: Layout,
  writable: string[],
  unseen: string[],
  mayCommit: boolean,
): WorktreeRules {
  const records = `${gitFolders.at(-1)}/worktrees`
  const all = found('worktree').filter(([record]) => posix.dirname(record) === records)
  const isOwn = (folder: string): boolean => folder === top || isWithinAny(folder, writable)
  const others = all.filter(([, folder]) => !isOwn(folder))
  // Where there is one worktree, more are likely to come. Only their common folder can protect those.
  const protects = mayCommit && (gitFolders.length > 1 || others.length > 0)
  const own = all.filter(([, folder]) => isOwn(folder))
  const hidden = others.filter(([, folder]) => isWithinAny(folder, unseen))
  return {
    readOnly: protects ? [`${plain(records)}*`] : [],
    except: protects ? own.map(([record]) => plain(record)) : [],
    // This file is all that git looks for.
    contents: Object.fromEntries(hidden.map(([record, folder]) => [`${folder}/.git`, `gitdir: ${record}\n`])),
  }
}
