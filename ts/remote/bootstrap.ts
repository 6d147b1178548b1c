// The shell script that gets the static executable running on the far side.
//
// It holds only this package's own text, numbers and hexadecimal strings: nothing of a caller's.
// Each line that it prints starts with the nonce, which sets it apart from a login profile's noise.

import { createHash } from 'node:crypto'
import { linuxKeeper } from '../native/load.ts'

const MACHINES = { x64: 'Linux/x86_64', arm64: 'Linux/aarch64 | Linux/arm64' } as const

interface Executable {
  bytes: Buffer
  hash: string
}

const executables = new Map<string, Executable | undefined>()

/** The static executable for an architecture that the script has named. */
export function executableFor(arch: string): Executable | undefined {
  if (arch !== 'x64' && arch !== 'arm64') return undefined
  if (!executables.has(arch)) {
    const bytes = linuxKeeper(arch)
    executables.set(
      arch,
      bytes?.length ? { bytes, hash: createHash('sha256').update(bytes).digest('hex') } : undefined,
    )
  }
  return executables.get(arch)
}

export interface Bootstrap {
  nonce: string
  leaseMs: number
  /** The upload's name in the private folder. If a file of that name is there, it is installed. */
  upload: string
  /** Whether the upload comes on stdin. If not, the script exits when it has asked for one. */
  fromStdin: boolean
}

/**
 * It ends by becoming the server, or else prints `NONCE error TEXT` or `NONCE upload ARCH FOLDER`.
 * It finds out whether a file can run by running it, because BusyBox's `test -x` ignores `noexec`.
 * It is one compound command, so that a shell has read all of it before any of it runs.
 */
export function bootstrapScript({ nonce, leaseMs, upload, fromStdin }: Bootstrap): string {
  const machines = Object.entries(MACHINES).flatMap(([arch, pattern]) => {
    const found = executableFor(arch)
    return found ? [`${pattern}) sk_arch=${arch} sk_hash=${found.hash} sk_size=${found.bytes.length} ;;`] : []
  })
  return `{
set +aeu -f
sk_say() { printf '\\n%s %s\\n' ${nonce} "$*"; }
sk_fail() { sk_say error "$*"; exit 1; }
sk_private() { set -- $(ls -ldn "$1" 2>/dev/null); case $1 in drwx--[-S]---*) [ "$3" = "$sk_uid" ] ;; *) false ;; esac; }
sk_whole() { [ -f "$1" ] && [ $(wc -c <"$1") -eq $sk_size ]; }
sk_runs() { "$1" </dev/null >/dev/null 2>&1; [ $? -lt 126 ]; }
sk_serve() { sk_whole "$sk_file" && sk_runs "$sk_file" && exec "$sk_file" serve ${nonce} ${leaseMs}; }
sk_install() {
  sk_whole "$sk_new" &&
    case $(sha256sum 2>/dev/null <"$sk_new") in '' | $sk_hash*) true ;; *) false ;; esac &&
    chmod 700 "$sk_new" && mv -f "$sk_new" "$sk_file"
  rm -f "$sk_new"
}
case $(uname -s)/$(uname -m) in
${machines.join('\n')}
*) sk_fail "unsupported system or architecture: there is no executable for $(uname -s) $(uname -m)" ;;
esac
sk_uid=$(id -u)
for sk_base in "$XDG_CACHE_HOME" "\${HOME:+$HOME/.cache}" "$TMPDIR" /tmp /var/tmp /dev/shm; do
  case $sk_base in /*) ;; *) continue ;; esac
  sk_dir=$sk_base/spawnkeep-$sk_uid
  sk_file=$sk_dir/keeper-$sk_hash sk_new=$sk_dir/${upload}
  [ -d "$sk_dir" ] || (umask 077 && mkdir -p "$sk_dir") 2>/dev/null
  sk_private "$sk_dir" || continue
  [ -f "$sk_new" ] && sk_install
  sk_serve
  if (: >"$sk_new" && chmod 700 "$sk_new" && sk_runs "$sk_new") 2>/dev/null; then
    ${fromStdin ? '' : 'rm -f "$sk_new"'}
    sk_say upload $sk_arch "$sk_dir"
    ${fromStdin ? 'head -c $sk_size >"$sk_new"; sk_install; sk_serve; sk_fail "the upload to $sk_dir did not arrive whole"' : 'exit 0'}
  fi
  rm -f "$sk_new" 2>/dev/null
done
sk_fail "no folder in the cache, TMPDIR, /tmp, /var/tmp or /dev/shm is private, writable and executable"
}
`
}
