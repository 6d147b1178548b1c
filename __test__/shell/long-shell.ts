// One long-lived shell, which is what a session imitates, and random calls to give to both.

import { spawn } from 'node:child_process'
import { mkdirSync } from 'node:fs'
import fc from 'fast-check'
import { scratch, write } from '../support/index.ts'

export const ENV = { PATH: '/usr/bin:/bin', HOME: '/usr', LC_ALL: 'C.UTF-8', B: 'inherited' }

/** What the manual says ends with a call. The long-lived shell is made to drop it too. */
const END_OF_CALL = 'set +eu +o pipefail; trap - ERR USR1; exec 3>&-; set --; wait; jobs >/dev/null'

export function makeFolder() {
  const root = scratch()
  for (const name of ['a/b', 'two words']) mkdirSync(`${root}/${name}`, { recursive: true })
  write(root, 'activate', 'OLD=$A\nexport A=active\nleave() {\n  A=$OLD\n  unset OLD\n  unset -f leave\n}\n')
  write(root, 'early', 'B=sourced:$1\nreturn 3\nB=late\n')
  return root
}

/** A shell that reads its calls at the top level, as if they were typed. */
export function startLongShell({ kind, path }, root) {
  const flags = kind === 'bash' ? ['--noprofile', '--norc', '-O', 'expand_aliases'] : ['-f']
  const child = spawn(path, flags, { cwd: root, env: { ...ENV, ROOT: root }, timeout: 60_000 })
  const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => {
    const chunks = stream.setEncoding('utf8')[Symbol.asyncIterator]()
    return async () => {
      let text = ''
      while (!text.endsWith('\0')) {
        const { value, done } = await chunks.next()
        if (done) throw new Error(`the long-lived shell has exited after: ${text}`)
        text += value
      }
      return text.split('\0')
    }
  })
  child.stdin.write('exec 8>&1 9>&2\n')
  return {
    async run(script) {
      const report = String.raw`\printf '\0%s' $?; exec >&8 2>&9; ${END_OF_CALL}; \printf '\0'; \printf '\0' >&2`
      child.stdin.write(`${script}\n{ ${report}; }\n`)
      const [[out, exitCode], [err]] = await Promise.all([stdout(), stderr()])
      return { stdout: out, stderr: err, exitCode: Number(exitCode) }
    },
    end: () => void child.stdin.end(),
  }
}

/** A call that prints all the state that the random ones can change. */
export function showState(kind) {
  const own =
    kind === 'bash'
      ? 'set +o; shopt -p; enable -n; echo "$FUNCNEST"; typeset -p REF PATH'
      : 'setopt | grep -v shinstdin; alias -g; hash -d; typeset -p PATH path TIED'
  return `pwd; echo "$OLDPWD"; dirs; umask; typeset -p A B L M N R OLD IFS; typeset -f f g leave; alias ll say
    ${own}; env | grep -E '^([ABLMNR]|OLD|OLDPWD|PATH|_.+|SHELLOPTS|POSIXLY_CORRECT|BASH_FUNC.*)=' | sort`
}

const word = fc.constantFrom(
  'x',
  "''",
  "'two  words'",
  `"it's"`,
  "$'a\\nb'",
  "'*'",
  '"$A$B"',
  'é😀',
  "'-n'",
  "'\\'",
)
const name = fc.constantFrom('A', 'B')
const folder = fc.constantFrom(
  '"$ROOT"',
  '"$ROOT/a/b"',
  '"$ROOT/two words"',
  '"$ROOT/a/b/.."',
  '"$ROOT/none"',
  '~',
)
const code = fc.constantFrom(0, 1, 3, 127)
const made = (parts, ...holes) =>
  fc.tuple(...holes).map((values) => parts.reduce((text, part, index) => text + values[index - 1] + part))

const COMMON = [
  made`${name}=${word}`,
  made`export ${name}=${word}`,
  made`${name}+=${word}`,
  made`${fc.constantFrom('export', 'typeset +x')} ${name}="$A"`,
  made`unset ${name}`,
  made`${name}=${word} printenv A B`,
  made`L=(${word} ${word})`,
  made`L+=(${word})`,
  made`typeset -A M; M[key]=${word}`,
  made`cd ${folder}`,
  made`pushd ${folder}`,
  made`(cd ${folder}; A=inner; exit ${code})`,
  made`f() { local A=${word}; B=$A$1; return ${code}; }`,
  made`g() { cat <<-END\n\t$A }\n\tEND\n}`,
  made`f ${word}`,
  made`alias say=${fc.constantFrom("'echo said'", `'echo "$A" '`)} ll='ls -d'`,
  made`{ read -r ${name} <<'END'\n$(not run) ${word}\nEND\n}`,
  made`read -r ${name} <<<${word}`,
  made`echo ${word} ${fc.constantFrom('>', '>>', '>|')}"$ROOT/out"`,
  made`(exit ${code}) & wait $!`,
  made`(exit ${code}) | cat`,
  made`trap 'B=trapped; echo caught' USR1; kill -USR1 $$; (exit ${code})`,
  made`set ${fc.constantFrom('-', '+')}${fc.constantFrom('a', 'C', 'o noglob')}`,
  made`umask ${fc.constantFrom('022', '077')}`,
  made`IFS=${fc.constantFrom(':', "''", "$' \\t\\n'")}`,
  made`set -- ${word} y; echo $# "$@"`,
  fc.constantFrom(
    'echo "$A|$B|${L[*]}|$N"',
    'typeset -i N; N+=2',
    '[ "$R" ] || readonly R=fixed',
    '(R=other) 2>/dev/null',
    'unset L M N',
    'cd - >/dev/null',
    'popd',
    'g',
    'leave',
    'unset -f f',
    'say it',
    'unalias say',
    '. "$ROOT/activate"',
    'source "$ROOT/early" word',
    'eval "A=evaluated; false"',
    'for A in 1 2; do B=$A; done',
    'echo piped | read B',
    'cat "$ROOT/out"',
    'echo "$ROOT"/a/*',
    'echo E:aside >&2',
    'exec 3>|"$ROOT/out"; echo three >&3',
    'exec 2>&1; echo E:merged >&2',
    'set -o pipefail; false | true',
    "trap 'echo failed $?' ERR; false; echo on",
    'no-such-program',
    'sleep 2 & kill -9 $!; wait $! 2>/dev/null; (($? > 128))',
    '{ A=background; } & B=$(echo captured); wait',
  ),
]

const OWN = {
  bash: [
    made`shopt ${fc.constantFrom('-s', '-u')} ${fc.constantFrom('nullglob', 'extglob', 'dotglob', 'lastpipe', 'nocasematch', 'inherit_errexit')}`,
    made`set ${fc.constantFrom('-', '+')}${fc.constantFrom('o posix', 'E', 'B', 'P', 'h')}`,
    fc.constantFrom(
      'export A',
      'export -n B',
      'export -f f',
      'export SHELLOPTS',
      'FUNCNEST=2',
      'enable -n test',
      'enable test',
      'declare -n REF=A',
      'mapfile -t L <"$ROOT/early"',
      "alias if='echo no' then='echo no'",
    ),
  ],
  zsh: [
    made`${fc.constantFrom('setopt', 'unsetopt')} ${fc.constantFrom('nullglob', 'extendedglob', 'shwordsplit', 'autopushd', 'ksharrays', 'rcquotes')}`,
    fc.constantFrom(
      'readonly PATH',
      'typeset -U path',
      'typeset -T TIED tied; tied=(a b)',
      "alias -g UP='| tr a-z A-Z'",
      'echo loud UP',
      'hash -d top=/etc',
      'zmodload zsh/mathfunc',
    ),
  ],
}

/** A call's first command. Only there is the table of jobs known to be empty. */
const OPENINGS = [
  ':',
  'sleep 2 & A=$!; kill -9 %1; wait $A 2>/dev/null; A=$(($? > 128))',
  'sleep 2 & (sleep 0.01; exit 4) & wait %2; B=$?; kill -9 %1; wait',
]

/** A call's last command, and what stands for it in a shell that has to go on. */
const ENDINGS = [
  ['', ''],
  ['; trap - ERR; exit 3', '; trap - ERR; (exit 3)'],
  ['; trap - ERR; set -eu; A=last; false; A=never', '; trap - ERR; A=last; false'],
  ["; trap 'echo bye' EXIT", '; echo bye'],
  [
    '; trap - ERR; quit() { local A=local; exit 5; }; quit',
    '; trap - ERR; quit() { local A=local; exit 5; }; (quit)',
  ],
]

/** Lists of calls, each as `{ script, forLongShell, remember }`. */
export function randomCalls(kind) {
  const command = fc.oneof(...COMMON, ...OWN[kind], { arbitrary: COMMON.at(-1), weight: 12 })
  const rarely = (first, ...rest) =>
    fc.oneof({ arbitrary: fc.constant(first), weight: 3 }, fc.constantFrom(...rest))
  const call = fc
    .tuple(
      rarely(...OPENINGS),
      fc.array(command, { minLength: 1, maxLength: 5 }),
      rarely(...ENDINGS),
      fc.boolean(),
    )
    .map(([opening, commands, [ending, standIn], remember]) => {
      const body = [opening, ...commands].join('; ')
      return { script: body + ending, forLongShell: body + standIn, remember }
    })
  return fc.array(call, { minLength: 3, maxLength: 8 })
}
