// Finds out what `workspacePolicy` must know of a workspace. A command does that, so that it works on a far side too.

import type { RunResult, RunSpec } from '../../index.js'
import { codedError } from '../protocol/errors.ts'

/** Every path is absolute, and on the runtime's machine. */
export interface Survey {
  root: string
  uid: string
  /** The one in `HOME` and the one in `/etc/passwd`, since tools differ in which they use. */
  homes: string[]
  /** The variables that name places. */
  env: Record<string, string>
  /** The repository's folder, and the one that its worktrees share. */
  gitFolders: string[]
  /** Those of git's files that can make it run a program, or lead it to another repository. */
  gitSettings: string[]
  /** The `.env` files that git does not track. */
  envFiles: string[]
  devices: string[]
}

// It prints pairs of a kind and a value, each ended by NUL. Without git, every file counts as untracked.
const SCRIPT = `
say() { printf '%s\\0%s\\0' "$1" "$2"; }
git() { command git -c safe.directory='*' -c core.fsmonitor=false --literal-pathspecs "$@" 2>/dev/null; }
unset CDPATH GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE
cd -P . || exit
say root "$PWD"
uid=$(id -u) && say uid "$uid"
say home "$HOME"
while IFS=: read -r _ _ id _ _ home _; do [ "$id" = "$uid" ] && say home "$home"; done </etc/passwd
for name in XDG_CONFIG_HOME XDG_RUNTIME_DIR XDG_STATE_HOME SPAWNKEEP_NAMED_DIR SSH_AUTH_SOCK; do eval "say $name \\"\\$$name\\""; done
for device in ptmx pts zero full random urandom; do [ -e "/dev/$device" ] && say device "/dev/$device"; done
[ -f .git ] && say gitSetting "$PWD/.git"
[ -d .git ] && say gitFolder "$PWD/.git"
for option in --git-dir --git-common-dir; do
  folder=$(git rev-parse "$option") || folder=.git
  [ -d "$folder" ] && (
    cd -P -- "$folder" && say gitFolder "$PWD" || exit
    for file in hooks config config.worktree commondir gitdir; do [ -e "$file" ] && say gitSetting "$PWD/$file"; done
  )
done
for file in .env .env.*; do
  case $file in '.env.*') continue; esac
  [ -d "$file" ] || git ls-files --error-unmatch -- "$file" >/dev/null || say envFile "$PWD/$file"
done
exit 0`

export async function survey(
  run: (spec: RunSpec) => Promise<RunResult<string | Buffer>>,
  root: string,
): Promise<Survey> {
  const { stdout, truncated } = await run({
    argv: ['/bin/sh', '-c', SCRIPT],
    cwd: root,
    // An earlier command may have written this repository's settings, and those can name programs.
    confine: { write: [], network: 'deny' },
    timeoutMs: 60_000,
    check: true,
  })
  if (truncated)
    throw codedError('OUTPUT_LIMIT', `workspacePolicy: '${root}' has too many .env files to list`)
  const words = String(stdout).split('\0')
  const pairs = words.flatMap((kind, index) =>
    index % 2 === 0 ? [[kind, words[index + 1] ?? ''] as const] : [],
  )
  const all = (wanted: string): string[] => [
    ...new Set(pairs.filter(([kind, value]) => kind === wanted && value !== '').map(([, value]) => value)),
  ]
  return {
    root: all('root')[0] ?? root,
    uid: all('uid')[0] ?? '',
    homes: all('home').filter((home) => home.startsWith('/')),
    env: Object.fromEntries(pairs.filter(([kind, value]) => /^[A-Z]/.test(kind) && value.startsWith('/'))),
    gitFolders: all('gitFolder'),
    gitSettings: all('gitSetting'),
    envFiles: all('envFile'),
    devices: all('device'),
  }
}
