// Asks the workspace's git what it tracks and what it runs. A confined command may have written the
// answers, so this git sees no more of the machine than such a command does, and may run no program.

import { posix } from 'node:path'
import type { Surroundings } from './home.ts'
import type { Layout } from './layout.ts'
import { isWithin, plain } from './paths.ts'
import { EXAMPLES, SECRETS } from './places.ts'
import { ask, type Findings, type Run } from './script.ts'
import { withTmp } from './tmp.ts'

export interface Repository {
  /** The secrets that git tracks, each with the text that git has. */
  tracked: [path: string, text: string][]
  /** The files that a link with a secret's name leads to. */
  linked: string[]
  /** The folder of hooks that its settings name, which need not exist. */
  hooks: string[]
  /** The files and folders that git takes settings or hooks from. */
  sources: string[]
  /** The git folders of its submodules, and its own. */
  gitFolders: string[]
  /** What git lists of the settings file in each of those. */
  settings: [path: string, listing: string][]
  /** The text of the user's own files of these kinds. */
  ignore: string
  attributes: string
}

/** A larger file looks empty, as one that git does not track. */
const MAX_BLOB_BYTES = 256 << 10

const TOOLS = `
export GIT_ALLOW_PROTOCOL= GIT_NO_LAZY_FETCH=1 GIT_CONFIG_GLOBAL=/dev/null
git() { command git -c safe.directory='*' -c core.fsmonitor=false "$@"; }
blob() { git -C "\${1%/*}" cat-file blob ":./\${1##*/}"; }
tracked() { printf 'tracked\\0%s\\0' "$1"; blob "$1" | head -c ${MAX_BLOB_BYTES + 1} | tr '\\000' '\\377'; printf '\\0'; }
is_secret() { case \${1##*/} in ${EXAMPLES.join('|')}) false ;; ${SECRETS.join('|')}) ;; *) false ;; esac; }
`

const EACH_TRACKED = `${TOOLS}
for name; do is_secret "$name" && [ -f "$name" ] && [ ! -L "$name" ] && tracked "$PWD/$name"; done`

// A program or a file of the system is no secret. Nor is a file that is just as git has it, but a
// link that git tracks must lead to a mask, or else it would be masked itself.
const EACH_LINK = `${TOOLS}
top=$1
shift
for link; do
  is_secret "$link" && target=$(readlink -f -- "$link") || continue
  case $target in /usr/* | /etc/* | /dev/* | /proc/* | /sys/*) [ -z "\${target##"$top"/*}" ] || continue ;; esac
  case \${target##*/} in ${EXAMPLES.join('|')}) continue ;; esac
  [ -f "$target" ] && [ ! -x "$target" ] || continue
  if blob "$target" >/dev/null; then
    blob "$link" >/dev/null || ! blob "$target" | cmp -s - "$target" || continue
    tracked "$target"
  fi
  printf 'linked\\0%s\\0\\0' "$target"
done`

const SCRIPT = `
text ignore "$3"
text attributes "$4"
cd "$1" || exit
${TOOLS}
if [ -n "$5" ]; then
  git ls-files -z --recurse-submodules -- ${SECRETS.map((name) => `'*${name}'`).join(' ')} | xargs -0r sh -c "$2" sh
  if hooks=$(git config --type=path core.hooksPath) || hooks=$6; [ -n "$hooks" ]; then
    (if cd -P -- "$hooks"; then say source "$PWD"; say hooks "$PWD"; else say hooks "$hooks"; fi)
  fi
  git config -z --type=path --get-regexp '^include(if\\..*)?\\.path$' | tr '\\000' '\\n' | while read -r _ && IFS= read -r file; do
    case $file in /*) source_of "$file" ;; *) source_of "$5/$file" ;; esac
  done
  modules() {
    [ -d "$1" ] && [ ! -L "$1" ] || return
    if [ -f "$1/config" ]; then
      say gitFolder "$1"
      [ -L "$1/config" ] || { printf 'settings\\0%s\\0' "$1/config"; git config -z -l -f "$1/config" | tr '\\000' '\\001'; printf '\\0'; }
      modules "$1/modules"
    else for each in "$1"/*; do modules "$each"; done; fi
  }
  modules "$5"
fi`

/** `findLinks` gives the links that have the name of a secret. */
export async function inspect(
  run: Run,
  { root, top, gitFolders }: Layout,
  around: Surroundings,
  hasMounts: boolean,
  findLinks: () => Promise<string[]>,
): Promise<Repository> {
  const { closed, secret, ignoreFile, attributesFile, hooksPath } = around
  const userFiles = [ignoreFile, attributesFile].filter(
    (path) => path.startsWith('/') && !isWithin(path, root),
  )
  const shown = [top, ...gitFolders.filter((path) => !isWithin(path, top)), root, ...userFiles]
  const view = withTmp({ hide: [...closed, ...secret].map(plain), except: shown.map(plain) }, root, hasMounts)
  const followLinks = async (): Promise<Findings> => {
    const links = await findLinks()
    return links.length > 0 ? ask(run, root, view, EACH_LINK, [top, ...links]) : () => []
  }
  const args = [top, EACH_TRACKED, ignoreFile, attributesFile, gitFolders.at(-1) ?? '', hooksPath]
  const [found, behindLinks] = await Promise.all([ask(run, root, view, SCRIPT, args), followLinks()])
  const paths = (kind: string): string[] => found(kind).map(([path]) => path)
  return {
    tracked: [...trackedIn(found, top), ...trackedIn(behindLinks, top)],
    linked: behindLinks('linked').map(([path]) => path),
    hooks: paths('hooks').map((path) => posix.resolve(top, path)),
    sources: paths('source'),
    gitFolders: paths('gitFolder'),
    settings: found('settings'),
    ignore: found('ignore')[0]?.[1] ?? '',
    attributes: found('attributes')[0]?.[1] ?? '',
  }
}

function trackedIn(found: Findings, top: string): Repository['tracked'] {
  const isText = (text: string): boolean =>
    !text.includes('\uFFFD') && Buffer.byteLength(text) <= MAX_BLOB_BYTES
  return found('tracked').filter(([path, text]) => isWithin(posix.normalize(path), top) && isText(text))
}
