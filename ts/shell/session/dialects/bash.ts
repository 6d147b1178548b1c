// bash, from 3.2 on, and Git Bash.

import profileScript from '../scripts/bash-profile.sh'
import saveScript from '../scripts/bash-save.sh'
import snapshotScript from '../scripts/bash-snapshot.sh'
import trapScript from '../scripts/bash-trap.sh'
import type { Bytes, Report, Snapshot, Variables } from '../state.ts'
import { CODE_VARIABLE, fill, record, type Call, type Dialect } from './dialect.ts'
import { assign, line, LOAD, missingFrom, quote, restore, statements } from './posix.ts'

/** These belong to one process, or change by themselves. */
const NOT_KEPT =
  /^(__spawnkeep_\w*|_|BASH(PID|OPTS|_(ALIASES|ARG[CV]0?|CMDS|COMMAND|LINENO|MONOSECONDS|REMATCH|SOURCE|SUBSHELL|TRAPSIG))|DIRSTACK|EPOCH(REALTIME|SECONDS)|FUNCNAME|GROUPS|HISTCMD|LINENO|OPTIND|PIPESTATUS|PWD|S?RANDOM|SECONDS|SHELLOPTS)$/

/** These would break or silence every later call. bash derives the others from how it was started. */
const OPTIONS_NOT_KEPT = /^(errexit|nounset|xtrace|verbose|noexec|onecmd|login_shell|restricted_shell)$/

/** The offset empties the variable once it has been expanded. */
const RUN = 'builtin eval -- "$__spawnkeep_script${0:0:$((__spawnkeep_script=0))}"'
const SAVE = String.raw`\unset -f builtin; \builtin eval "$__spawnkeep_save"`
const quietly = (commands: string): string => `{ ${commands}; } >/dev/null 2>&1`

/** Runs `commands`, and gives `$?` its value back. With the `&&`, that is no failure to `set -e`. */
const keepingStatus = (commands: string): string =>
  `__spawnkeep_status=$?; ${commands}; ` +
  String.raw`__spawnkeep_return() { \builtin return $__spawnkeep_status; }; __spawnkeep_return && ((1))`

const EXIT_TRAP = quote(quietly(`[[ \${__spawnkeep_saved-} ]] || { ${SAVE}; }`))

/** The code is kept in variables, so that it is parsed only if it is needed. */
const HOOKS = [
  `builtin readonly __spawnkeep_save=${quote(fill(saveScript, { SNAPSHOT: snapshotScript }))}`,
  `builtin readonly __spawnkeep_trap=${quote(
    fill(trapScript, {
      EXIT_TRAP,
      BEFORE_TRAP: quote(`${quietly(keepingStatus(SAVE))}; `),
      AFTER_TRAP: quote(`\n\n${quietly(SAVE)}`),
    }),
  )}`,
  'trap() { builtin eval "$__spawnkeep_trap"; } 27>&2 2>/dev/null',
].join('\n')

export function bash(onWindows: boolean): Dialect {
  const main = [
    `${onWindows ? `. "$${CODE_VARIABLE}"` : LOAD} && [[ \${__spawnkeep_script+set} ]] || exit 126`,
    // The script's lines are counted from this one, which must be line 1. bash 3 starts at 0.
    onWindows ? RUN : `case $BASH_VERSINFO in [!3]*) ${RUN} ;;\n*) ${RUN} ;; esac`,
    // This saves the state even if `builtin trap` has replaced the EXIT trap.
    quietly(keepingStatus(`${SAVE}; __spawnkeep_saved=1`)),
  ].join('; ')
  return {
    launch: (path, forProfile) => ({
      argv: [path, '--noprofile', '--norc', ...(forProfile ? ['-l', '-i'] : []), '-c', main],
    }),
    code: (call) => code(call, onWindows),
    parse,
    // With the braces, all of it is parsed before the files define any alias.
    profile: (rest) => `{\n${profileScript}\n${rest}\n}`,
    assign: (name, value, atFront) =>
      assign(name, value && atFront && onWindows ? toPosixList(value) : value, atFront),
  }
}

/** `C:\a;D:\b` as Git Bash has it, which is `/C/a:/D/b`. */
function toPosixList(directories: string): string {
  return directories
    .replace(/(^|;)([a-z]):/gi, '$1/$2')
    .replaceAll('\\', '/')
    .replaceAll(';', ':')
}

function code({ state, script, reportPath }: Call, onWindows: boolean): Bytes {
  const report = '>>"$__spawnkeep_report"'
  const [begin, ready] = reportPath
    ? [
        `builtin readonly __spawnkeep_report=${quote(reportPath)} __spawnkeep_pwd_flag=${onWindows ? '-W' : '-L'}
{ builtin printf '\\0before\\0'\n${snapshotScript}\nbuiltin printf '\\0'; builtin declare -F; } ${report} 2>/dev/null\n${HOOKS}`,
        `builtin trap ${EXIT_TRAP} EXIT; builtin printf '\\0end\\0' ${report}`,
      ]
    : ['__spawnkeep_save=', '((1))']
  // Functions that use extended patterns cannot be parsed without `extglob`. The last part is one group, so
  // that it is parsed before its aliases and options take effect, and does nothing unless it has come whole.
  return `{\n${restore(state, 'builtin ')}\n} 2>/dev/null
${begin}
builtin shopt -s extglob
${state.functions}
{ __spawnkeep_script=${quote(script)}; builtin shopt -u extglob; builtin shopt -s expand_aliases
{ ((1))\n${state.settings}\n} >/dev/null 2>&1
${ready}; }\n`
}

function parse(report: Bytes): Report {
  const [first, last] = [record(report, 'before'), record(report, 'after')]
  if (!first) return {}
  const before = snapshotOf(first, new Map())
  if (!last) return { before }
  const [defined = '', aliases, umask, , ...directories] = last.slice(5)
  // The next shell inherits these from its environment again, though the script may have removed them.
  const inherited = statements(first[5]).map(
    (entry) => `builtin unset -f -- ${quote(entry.replace(/^\S+ \S+ /, ''))}\n`,
  )
  const functions = inherited.join('') + defined
  const settings = [
    ...statements(aliases).map((alias) => `builtin ${alias}`),
    `builtin umask ${line(umask)}`,
    ...directories.toReversed().map((directory) => `builtin pushd -n -- ${quote(directory)}`),
    ...optionChanges(first, last),
  ]
  return {
    before,
    after: { ...snapshotOf(last, before.variables), functions, settings: settings.join('\n') },
  }
}

/** `earlier` has the values of the variables that a local one now hides. */
function snapshotOf([cwd, , , oldOptions, declarations = '']: Bytes[], earlier: Variables): Snapshot {
  // bash 3 prints its own escape before the two bytes that it uses as marks.
  // oxlint-disable-next-line no-control-regex
  const unescaped = oldOptions ? declarations.replace(/\x01([\x01\x7f])/g, '$1') : declarations
  const isMarked = unescaped.includes('declare -t __spawnkeep_marked')
  const variables = new Map<string, Bytes>()
  for (const statement of statements(unescaped)) {
    const [, flags = '', name] = /^declare -(\S+) ([A-Za-z_]\w*)(?:=|$)/.exec(statement) ?? []
    if (name === undefined || NOT_KEPT.test(name)) continue
    const isLocal = isMarked && !flags.includes('t')
    const unmarked = isMarked ? statement.replace(flags, flags.replace('t', '') || '-') : statement
    const declaration = isLocal ? earlier.get(name) : unmarked
    if (declaration !== undefined) variables.set(name, declaration)
  }
  return { cwd: line(cwd), variables }
}

/** `set -o` comes first, as POSIX mode changes some of the others. */
function optionChanges(before: Bytes[], after: Bytes[]): string[] {
  const options = ([, set = '', shopt = '', oldShopt = '']: Bytes[]): [string[], string[]] => {
    const kept = (names: string[]): string[] => names.filter((name) => name && !OPTIONS_NOT_KEPT.test(name))
    return [kept(set.split(':')), kept(oldShopt ? (oldShopt.match(/^\w+/gm) ?? []) : shopt.split(':'))]
  }
  const [[setBefore, shoptBefore], [set, shopt]] = [options(before), options(after)]
  return [
    ...missingFrom(setBefore, set).map((name) => `builtin set -o ${name}`),
    ...missingFrom(set, setBefore).map((name) => `builtin set +o ${name}`),
    ...missingFrom(shoptBefore, shopt).map((name) => `builtin shopt -s ${name}`),
    ...missingFrom(shopt, [...shoptBefore, 'expand_aliases']).map((name) => `builtin shopt -u ${name}`),
  ]
}
