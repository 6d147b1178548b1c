// Runs a script that looks around on the runtime's machine, and reads what it has found.

import type { Confine, RunResult, RunSpec } from '../../index.js'
import { codedError } from '../protocol/errors.ts'

export type Run = (spec: RunSpec) => Promise<RunResult<string | Buffer>>

/** Gives the findings of one kind, each as a path and whatever else was said of it. */
export type Findings = (kind: string) => [path: string, detail: string][]

const MAX_BYTES = 4 << 20

// A finding is three words, each ended by NUL. `text` reads no link that a command may have made in the
// workspace, and also names the file behind a link, since that may be in the workspace itself.
const PRELUDE = `
exec 2>/dev/null
unset CDPATH GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE
cd -P . || exit
root=$PWD
say() { printf '%s\\0%s\\0%s\\0' "$1" "$2" "$3"; }
source_of() {
  case $1 in /?*) [ -f "$1" ] && cd -P -- "\${1%/*}/" ;; *) false ;; esac || return
  [ -L "$1" ] || { say source "$PWD/\${1##*/}"; return; }
  case $PWD/ in "$root"/*) return 1 ;; esac
  say source "$(readlink -f -- "$1")"
}
text() { source_of "$2" && printf '%s\\0%s\\0' "$1" "$2" && { tr -d '\\000' <"$2"; printf '\\0'; }; }
`

export async function ask(
  run: Run,
  cwd: string,
  confine: Confine,
  script: string,
  args: string[] = [],
): Promise<Findings> {
  const { stdout, truncated } = await run({
    argv: ['/bin/sh', '-c', `${PRELUDE}${script}\nexit 0`, 'sh', ...args],
    cwd,
    confine: { ...confine, write: [], network: 'deny' },
    maxBytes: MAX_BYTES,
    timeoutMs: 60_000,
    check: true,
  })
  if (truncated)
    throw codedError(
      'OUTPUT_LIMIT',
      `workspacePolicy: the settings and tracked secrets of '${cwd}' take more than ${MAX_BYTES} bytes`,
    )
  const words = String(stdout).split('\0')
  const found = new Map<string, Map<string, string>>()
  for (let index = 0; index + 2 < words.length; index += 3) {
    const [kind = '', path = '', detail = ''] = words.slice(index, index + 3)
    found.set(kind, (found.get(kind) ?? new Map()).set(path, detail))
  }
  return (kind) => [...(found.get(kind) ?? [])]
}
