// Finds out what `workspacePolicy` must know of the machine and its user. A command does that, so that it
// works on a far side too. It sees the home folder, so it believes nothing that is written in the workspace.

import { CACHES, CREDENTIALS, PERSONAL, SCRATCH, SETTINGS, START_UP_FILES, TOOLCHAINS } from './places.ts'
import { ask, type Findings, type Run } from './script.ts'
import { LIST_WORKTREES } from './worktrees.ts'

const calls = (command: string, places: string[]): string =>
  places.map((word) => `${command} "${word}"`).join('\n')

// `place` says where a path leads, or nothing if it is not there.
const PLACES = `
place() {
  case $2 in /?*) ;; *) return ;; esac
  if cd -P -- "$2"; then say "$1" "$2" "$PWD"; elif [ -e "$2" ]; then say "$1" "$2" "$2"; else say "$1" "$2"; fi
}
# A file that has a cache's name is none.
folder() { [ -e "$2" ] && ! cd -- "$2" || place "$@"; }
say root "$root"
uid=$(id -u)
say uid "$uid"
listed=
while IFS=: read -r _ _ id _ _ home _; do [ "$id" = "$uid" ] && listed=$home && break; done </etc/passwd
[ "$listed" = "$HOME" ] && listed=
# Tools differ in which of the two they use.
for home in "$HOME" "$listed"; do
  case $home in /?*) home=\${home%/} ;; *) continue ;; esac
  place home "$home"
  config=\${XDG_CONFIG_HOME:-$home/.config} data=\${XDG_DATA_HOME:-$home/.local/share}
  state=\${XDG_STATE_HOME:-$home/.local/state} cache=\${XDG_CACHE_HOME:-$home/.cache}
  cargo=\${CARGO_HOME:-$home/.cargo} gradle=\${GRADLE_USER_HOME:-$home/.gradle}
  pnpm=\${PNPM_HOME:-$data/pnpm} gopath=\${GOPATH:-$home/go}
  gopath=\${gopath%%:*}
  say config "$config" "$pnpm"
  ${calls('place toolchain', TOOLCHAINS)}
  ${calls('folder scratch', SCRATCH)}
  ${calls('folder cache', CACHES)}
  ${calls('place credential', CREDENTIALS)}
  ${calls('place personal', PERSONAL)}
  ${Object.entries(SETTINGS)
    .map(([format, files]) => calls(`text ${format}`, files))
    .join('\n')}
  ${calls(
    'source_of',
    START_UP_FILES.map((name) => `$home/${name}`),
  )}
  config=$home/.config data=$home/.local/share
  ${calls(
    'place credential',
    CREDENTIALS.filter((word) => /^\$(config|data)/.test(word)),
  )}
done
place toolchain "$2"
case $2 in */bin/*) rest=$PATH:\${2%/*}: ;; *) rest=$PATH: ;; esac
while [ -n "$rest" ]; do
  folder=\${rest%%:*} rest=\${rest#*:}
  case $folder/ in "$root"/* | [!/]*) continue ;; esac
  cd -P -- "$folder" && case $PWD/ in "$root"/*) false ;; esac || continue
  place path "$folder"
  # An installation's programs are often links into the folders beside them.
  [ -L node ] && folder=$(readlink -f node) && folder=\${folder%/*}
  case $folder in */bin) for name in bin lib libexec include pyvenv.cfg; do place path "\${folder%/bin}/$name"; done ;; esac
done
place run /run
place varTmp /var/tmp
place temporary "$TMPDIR"
place temporary "$XDG_RUNTIME_DIR"
place named "/var/tmp/spawnkeep-named-$uid"
place named "$SPAWNKEEP_NAMED_DIR"
[ -L /etc/resolv.conf ] && place toolchain "$(readlink -f /etc/resolv.conf)"
for device in ptmx pts zero full random urandom; do [ -e "/dev/$device" ] && say device "/dev/$device"; done
[ "$1" = sockets ] && while read -r _ _ _ _ _ _ _ path; do
  case $path in /*) [ -S "$path" ] && cd -P -- "\${path%/*}/" && say socket "\${PWD%/}/\${path##*/}" ;; esac
done </proc/net/unix`

// A `.git` that is a file or a link may name any folder. One that belongs to it points back.
const REPOSITORIES = `${LIST_WORKTREES}
folder=$root
while [ -n "$folder" ]; do
  if [ -e "$folder/.git" ] && { [ "$folder" = "$root" ] || [ ! -k "$folder" ]; } && cd -P -- "$folder"; then
    target=.git
    [ -f .git ] && { IFS= read -r target <.git; target=\${target#gitdir: }; target=\${target%"$(printf '\\r')"}; }
    cd -P -- "$target" && git=$PWD || git=
    say repository "$folder" "$git"
    case \${git%/*} in */worktrees) list_worktrees "\${git%/*/*}" ;; esac
    [ -n "$git" ] && list_worktrees "$git"
    if [ -n "$git" ] && [ "$git" != "$folder/.git" ] && [ -f HEAD ]; then
      back=
      [ -f gitdir ] && IFS= read -r back <gitdir
      if [ "\${back%/.git}" -ef "$folder" ]; then
        case \${git%/*} in */worktrees) [ -f ../../HEAD ] && [ -d ../../objects ] && say pointsBack "$folder" "\${git%/*/*}" ;; esac
      elif [ -f config ] && [ "$(cd / && git config --file "$git/config" core.worktree)" -ef "$folder" ]; then
        say pointsBack "$folder" "$git"
      fi
    fi
  fi
  folder=\${folder%/*}
done`

// Listing the settings runs none of the programs that they name. It is done in the workspace for the
// sake of `includeIf`, unless the repository's own settings are broken.
const GIT_SETTINGS = `
say gitFile "\${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}" "$([ -f "\${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}" ] && echo exists)"
git -C "$root" config --list --show-scope --show-origin --name-only | sed -n 's/^global\tfile:\\([^\t]*\\)\t.*/\\1/p' | uniq |
  while IFS= read -r file; do source_of "$file"; done
printf 'gitSettings\\0\\0'
{ git -C "$root" config -z --list --show-scope --show-origin || git -C / config -z --list --show-scope --show-origin; } | tr '\\000\\001' '\\001 '
printf '\\0'`

/** With `listsSockets`, it also finds the sockets that have a path. `node` is the host's program, if that is on this machine. */
export function survey(run: Run, root: string, listsSockets: boolean, node = ''): Promise<Findings> {
  return ask(run, root, {}, PLACES + REPOSITORIES + GIT_SETTINGS, [listsSockets ? 'sockets' : '', node])
}
