// bash, from 3.2 on, and Git Bash.

import { REPORT_FD } from '../../../handle/side-pipes.ts'
import globalsScript from '../scripts/bash-globals.sh'
import optionsScript from '../scripts/bash-options.sh'
import profileScript from '../scripts/bash-profile.sh'
import promptScript from '../scripts/bash-prompt.sh'
import saveScript from '../scripts/bash-save.sh'
import snapshotScript from '../scripts/bash-snapshot.sh'
import trapScript from '../scripts/bash-trap.sh'
import systemProfile from '../scripts/system-profile.sh'
import { missingFrom, type Bytes, type Report, type Snapshot, type State, type Variables } from '../state.ts'
import { CODE_VARIABLE, fill, record, type Call, type Dialect } from './dialect.ts'
import { assign, enter, line, LOAD, quote, REPORT_IS_OPEN, restore, statements, valueIn } from './posix.ts'

/** These belong to one process, or change by themselves. */
const NOT_KEPT =
  /^(__spawnkeep_\w*|_|BASH(PID|OPTS|_(ALIASES|ARG[CV]0?|CMDS|COMMAND|LINENO|MONOSECONDS|REMATCH|SOURCE|SUBSHELL|TRAPSIG))|DIRSTACK|EPOCH(REALTIME|SECONDS)|FUNCNAME|GROUPS|HISTCMD|LINENO|OPTIND|PIPESTATUS|PWD|S?RANDOM|SECONDS|SHELLOPTS)$/

/** These would break or silence every later call. bash derives the others from how it was started. */
const OPTIONS_NOT_KEPT =
  /^(errexit|nounset|pipefail|xtrace|verbose|noexec|onecmd|login_shell|restricted_shell)$/

/** The offset empties the variable once it has been expanded. It is an array, which `set -a` does not export. */
const RUN = 'builtin eval -- "$__spawnkeep_script${0:0:$((__spawnkeep_script=0))}"'
const SAVE = String.raw`\unset -f builtin; \builtin eval "$__spawnkeep_save"`
const quietly = (commands: string): string => `{ ${commands}; } >/dev/null 2>&1`

/** Runs `commands`, and gives `$?` its value back. With the `&&`, that is no failure to `set -e`. */
const keepingStatus = (commands: string): string =>
  `__spawnkeep_status=$?; ${commands}; ` +
  String.raw`__spawnkeep_return() { \builtin return $__spawnkeep_status; }; FUNCNEST= __spawnkeep_return && ((1))`

const EXIT_TRAP = quote(quietly(`((\${__spawnkeep_saved-0})) || { ${SAVE}; }`))

/** Words that expand to the names of all variables. */
const EVERY_NAME = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_'.replace(/./g, '"${!$&@}" ')

const snapshot = (onWindows: boolean): string => fill(snapshotScript, { PWD_FLAG: onWindows ? '-W' : '-L' })

/** Where the report goes. On Windows that is a file. */
const toReport = (onWindows: boolean): string => (onWindows ? '>>"$__spawnkeep_report"' : `>&${REPORT_FD}`)

/** The code is kept in variables, so that it is parsed only if it is needed. */
function hooks(onWindows: boolean): string {
  const save = fill(saveScript, {
    OPTIONS: optionsScript,
    SNAPSHOT: snapshot(onWindows),
    IS_OPEN: onWindows ? '1' : REPORT_IS_OPEN.join(' || '),
    TO_REPORT: toReport(onWindows),
  })
  const trap = fill(trapScript, {
    EXIT_TRAP,
    BEFORE_TRAP: quote(`${quietly(keepingStatus(SAVE))}; `),
    AFTER_TRAP: quote(`\n\n${quietly(SAVE)}`),
  })
  return `builtin readonly __spawnkeep_save=${quote(save)} __spawnkeep_trap=${quote(trap)}
builtin readonly __spawnkeep_globals=${quote(globalsScript)}
trap() { builtin eval "$__spawnkeep_trap"; } 27>&2 2>/dev/null`
}

/** POSIX mode refuses many names of functions, so it is off while those are defined. */
const LEAVE_POSIX_MODE =
  '[[ ! -o posix ]] || { __spawnkeep_posix=${POSIXLY_CORRECT-y}; builtin set +o posix; }'
const RESUME_POSIX_MODE =
  '[[ ! ${__spawnkeep_posix+set} ]] || builtin export POSIXLY_CORRECT="$__spawnkeep_posix"'

export function bash(onWindows: boolean): Dialect {
  const main = [
    `${onWindows ? `. "$${CODE_VARIABLE}"` : LOAD} && [[ \${__spawnkeep_script+set} ]] || exit 126`,
    // The script's lines are counted from this one, which must be line 1. bash 3 starts at 0.
    onWindows ? RUN : `case $BASH_VERSINFO in [!3]*) ${RUN} ;;\n*) ${RUN} ;; esac`,
    // This saves the state even if `builtin trap` has replaced the EXIT trap.
    quietly(keepingStatus(`${SAVE}; __spawnkeep_saved=1`)),
  ].join('; ')
  const setHooks = hooks(onWindows)
  return {
    launch: (path, _, forProfile) => ({
      argv: [path, '--noprofile', '--norc', ...(forProfile ? ['-l', '-i'] : []), '-c', main],
    }),
    code: (call) => code(call, setHooks, onWindows),
    parse,
    valueIn,
    // With the braces, all of it is parsed before the files define any alias.
    profile: (rest) => `{\n${systemProfile}\n${profileScript}\n${rest}\n}`,
    promptHooks: (rest) => `${promptScript}\n${rest}`,
    assign: (name, value, atFront) =>
      assign(name, atFront && onWindows ? toPosixList(value) : value, atFront),
  }
}

/** `C:\a;D:\b` as Git Bash has it, which is `/C/a:/D/b`. */
function toPosixList(directories: string): string {
  return directories
    .replace(/(^|;)([a-z]):/gi, '$1/$2')
    .replaceAll('\\', '/')
    .replaceAll(';', ':')
}

function code({ state, directories, script, reportPath }: Call, setHooks: string, onWindows: boolean): Bytes {
  const report = (commands: string): string =>
    reportPath ? `{ ${commands}\n} ${toReport(onWindows)} 2>/dev/null` : '((1))'
  // Functions that use extended patterns cannot be parsed without `extglob`. The last part is one group, so
  // that it is parsed before its aliases and options take effect, and does nothing unless it has come whole.
  return `${enter(directories, 'builtin ')}
${reportPath ? `builtin readonly __spawnkeep_report=${quote(reportPath)} __spawnkeep_names=${quote(EVERY_NAME)}` : '__spawnkeep_save='}
${report(`builtin printf '\\0before\\0\\0'\n${optionsScript}\nbuiltin declare -F; builtin printf '\\0'\n${snapshot(onWindows)}`)}
${LEAVE_POSIX_MODE}
${reportPath ? setHooks : ''}
builtin shopt -s extglob
${state.functions.join('')}
${RESUME_POSIX_MODE}
${restore(state.variables, 'builtin ')}
${state.variables.has('OLDPWD') ? '' : 'builtin export OLDPWD'}
{ __spawnkeep_script[0]=${quote(script)}; builtin shopt -u extglob; builtin shopt -s expand_aliases
${reportPath ? `builtin trap ${EXIT_TRAP} EXIT` : ''}
${report("builtin printf '\\0end\\0'")}
{ ((1))\n${state.settings.join('\n')}\n} >/dev/null 2>&1 || ((1)); }\n`
}

/** Each record has the variables that local ones hide, three lists of options, then its functions, its directory and its variables. */
function parse(report: Bytes, state: State): Report {
  const [first, last] = [record(report, 'before'), record(report, 'after')]
  if (!first) return {}
  // The time that bash takes to list its variables is quadratic, so the first list leaves out those of the state.
  const { cwd, variables: inheritedVariables } = snapshotOf(first, new Map())
  const variables = new Map(inheritedVariables).set('OLDPWD', 'declare -x OLDPWD')
  for (const [name, declaration] of state.variables) {
    if (declaration === undefined) variables.delete(name)
    else variables.set(name, declaration)
  }
  const before = { cwd, variables }
  if (!last) return { before }
  const [, , , , defined = '', , declarations = '', aliases, umask, , ...directories] = last
  // The next shell inherits these from its environment again, though the script may have removed them.
  const inherited = statements(first[4]).map(
    (entry) => `builtin unset -f -- ${quote(entry.replace(/^\S+ \S+ /, ''))}\n`,
  )
  const functions = [...inherited, ...defined.split(/(?<=\n)(?=\S+ \(\) \n\{ \n)/)]
  const stack = directories.toReversed().map((directory) => `builtin pushd -n -- ${quote(directory)}`)
  const settings = [
    ...statements(aliases).map((alias) => `builtin ${alias}`),
    `builtin umask ${line(umask)}`,
    ...(stack.length > 0 ? [['builtin dirs -c', ...stack].join('; ')] : []),
    ...optionChanges(first, last),
    ...[...declarations.matchAll(/^declare -[a-z]*x (SHELLOPTS|BASHOPTS)=/gm)].map(
      ([, name]) => `builtin export ${name}`,
    ),
    ...disabledBuiltins(report),
  ]
  return { before, after: { ...snapshotOf(last, before.variables), functions, settings } }
}

/** Saving turns some of them on again, so they are listed before it, between the records. */
function disabledBuiltins(report: Bytes): Bytes[] {
  // oxlint-disable-next-line no-control-regex
  const lists = report.match(/\0end\0(?:enable -n \S+\n)+/g) ?? []
  const names = new Set(lists.flatMap((list) => list.match(/\S+(?=\n)/g) ?? []))
  return names.size === 0 ? [] : [`builtin enable -n ${[...names].map(quote).join(' ')}`]
}

/** The value of a variable that a local one hides comes from `uncovered` if it is there, or else from `earlier`. */
function snapshotOf(
  [uncovered = '', , , oldOptions, , cwd, declarations = '']: Bytes[],
  earlier: Variables,
): Snapshot {
  // bash 3 prints its own escape before the two bytes that it uses as marks.
  // oxlint-disable-next-line no-control-regex
  const unescaped = oldOptions ? declarations.replace(/\x01([\x01\x7f])/g, '$1') : declarations
  const visible = variablesIn(unescaped)
  if (!/^declare -t __spawnkeep_marked=/m.test(unescaped)) return { cwd: line(cwd), variables: visible }

  const globals = variablesIn(uncovered)
  const variables = new Map<string, Bytes>()
  for (const [name, statement] of visible) {
    const marked = /^declare -\w*t/.test(statement) ? statement : globals.get(name)
    // Marking has declared a global variable, without a value, for each name that was only local.
    if (marked !== statement && marked === `declare -t ${name}`) continue
    const declaration =
      marked?.replace(/^declare -(\w+)/, (_, flags: string) => `declare -${flags.replace('t', '') || '-'}`) ??
      earlier.get(name)
    if (declaration !== undefined) variables.set(name, declaration)
  }
  return { cwd: line(cwd), variables }
}

function variablesIn(declarations: Bytes): Variables {
  const variables = new Map<string, Bytes>()
  for (const statement of statements(declarations)) {
    const name = /^declare -\S+ ([A-Za-z_]\w*)(?:=|$)/.exec(statement)?.[1]
    if (name !== undefined && !NOT_KEPT.test(name)) variables.set(name, statement)
  }
  return variables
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
    ...missingFrom([...shoptBefore, 'expand_aliases'], shopt).map((name) => `builtin shopt -s ${name}`),
    ...missingFrom(shopt, [...shoptBefore, 'expand_aliases']).map((name) => `builtin shopt -u ${name}`),
  ]
}
