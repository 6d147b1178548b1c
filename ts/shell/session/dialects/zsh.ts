// zsh.

import { CODE_FD, REPORT_FD } from '../../../handle/side-pipes.ts'
import hooksScript from '../scripts/zsh-hooks.sh'
import killScript from '../scripts/zsh-kill.sh'
import profileScript from '../scripts/zsh-profile.sh'
import promptScript from '../scripts/zsh-prompt.sh'
import { missingFrom, type Bytes, type Report, type Snapshot, type Variables } from '../state.ts'
import { fill, record, type Call, type Dialect } from './dialect.ts'
import { assign, enter, line, quote, REPORT_IS_OPEN, restore, statements, valueIn } from './posix.ts'

/** These belong to one process, change by themselves, or are second names of others. */
const NOT_KEPT =
  /^(__spawnkeep_\w*|_|argv|pipestatus|zshexit_functions|zle_\w*|ZSH_\w*_CONTEXT|E?[GU]ID|USERNAME|ERRNO|OPTIND|PWD|RANDOM|SECONDS|TRY_BLOCK_\w*|TTYIDLE|PROMPT[234]?|prompt|HISTCHARS)$/

/** These would break or silence every later call, or come from how the shell was started. */
const OPTIONS_NOT_KEPT =
  /^(no)?(errexit|errreturn|unset|pipefail|xtrace|verbose|exec|singlecommand|local\w+|monitor|notify|zle)$/

/** Only the line editor needs these. */
const MODULES_NOT_KEPT = /zsh\/(zle|comp)/

const HOOKS = fill(hooksScript, {
  REPORT_FD,
  IS_OPEN: REPORT_IS_OPEN.join(' || '),
  ERR_TRAP: quote('{ __spawnkeep_on_error $? && ((1)) } 2>/dev/null'),
})

const LOAD = `. /dev/fd/${CODE_FD} && (( \${+__spawnkeep_script} )) || exit 126`

/** The offset empties the variable once it has been expanded. It is a table, which `set -a` does not export. */
const RUN = 'builtin eval "${__spawnkeep_script[text]}${0:0:$((__spawnkeep_script[text]=0))}"'

/**
 * In zsh a running `eval` has a number in the table of jobs, so the script's first job would be `%2`. If the
 * script could notice, empty jobs take the low numbers while the `eval` starts, and it then removes them.
 */
const namesJobs = (script: string): boolean =>
  /\bjobs\b/.test(script) || (/\b(kill|wait|fg|bg|disown)\b/.test(script) && script.includes('%'))
const TAKE_NUMBERS = `builtin unsetopt notify; ${'((1)) & '.repeat(16)}`
const FREE_NUMBERS =
  'builtin wait; builtin jobs >|/dev/null; builtin setopt notify; __spawnkeep_script[no_job]=$!; '

export const zsh: Dialect = {
  launch: (path, script, forProfile) => ({
    argv: [
      path,
      '-f',
      ...(forProfile ? ['-l', '-i'] : []),
      '-c',
      `${LOAD}; ${namesJobs(script) ? TAKE_NUMBERS : ''}${RUN}`,
    ],
  }),
  code,
  parse,
  valueIn,
  profile: (rest) => `${profileScript}\n${rest}`,
  promptHooks: (rest) => `${promptScript}\n${rest}`,
  assign,
}

function code({ state, directories, script, reportPath }: Call): Bytes {
  // `cd -` goes by where zsh has really been, and not by the variable.
  const previous = state.variables.get('OLDPWD') ?? `OLDPWD=${quote(directories[0] ?? '')}`
  const visit = directories.length > 0 ? `{ ${previous}; builtin cd -- "$OLDPWD"; } 2>/dev/null` : ''
  // A special variable would stay exported even if it were unset.
  const unexport = `builtin typeset +x ${['OLDPWD', ...state.variables.keys()].join(' ')} 2>/dev/null`
  const functions = state.functions.join('')
  const whole = (namesJobs(script) ? `{ ${FREE_NUMBERS}} 2>/dev/null; ` : '') + script
  // The last part is one group, so that it is parsed before its aliases and options take effect, and does
  // nothing unless it has come whole.
  return `${visit}\n${enter(directories, 'builtin ')}\n${unexport}\n${restore(state.variables, 'builtin ')}
${state.variables.has('OLDPWD') ? '' : 'builtin export OLDPWD=$PWD'}
${reportPath ? `${HOOKS}\n__spawnkeep_snapshot before >&${REPORT_FD}` : ''}
builtin unalias -a
${/\$\{?!/.test(script) || functions.includes('$!') ? killScript : ''}
${functions}
{ builtin typeset -A __spawnkeep_script; __spawnkeep_script[text]=${quote(whole)}
{ ((1))\n${state.settings.join('\n')}\n} >/dev/null 2>&1
${reportPath ? `builtin print -n '\\0end\\0' >&${REPORT_FD}` : '((1))'} }\n`
}

function parse(report: Bytes): Report {
  const [first, last] = [record(report, 'before'), record(report, 'after')]
  if (!first) return {}
  const before = snapshotOf(first, new Map())
  if (!last) return { before }
  const [defined = '', aliases, umask, ...directories] = last.slice(5)
  const functions = defined.split(/(?<=\n\}\n)(?=\S+ \(\) \{\n)/)
  const [optionsBefore, options] = [optionsOf(first), optionsOf(last)]
  const modules = missingFrom(statements(first[2]), statements(last[2]))
  const settings = [
    ...[...modules.filter((module) => !MODULES_NOT_KEPT.test(module)), ...statements(aliases)].map(
      (statement) => `builtin ${statement}`,
    ),
    `builtin umask ${line(umask)}`,
    directories.length > 0 ? `dirstack=(${directories.map(quote).join(' ')})` : '',
    ...missingFrom(optionsBefore, options).map((name) => `builtin setopt ${name}`),
    ...missingFrom(options, optionsBefore).map((name) => `builtin unsetopt ${name}`),
  ]
  const after = { ...snapshotOf(last, before.variables), functions, settings }
  // Until the state has OLDPWD, that is the present directory. So after a move it counts as changed.
  const variables = new Map(
    [...before.variables].filter(([name]) => name !== 'OLDPWD' || after.cwd === before.cwd),
  )
  return { before: { ...before, variables }, after }
}

function optionsOf([, options]: Bytes[]): string[] {
  return statements(options).filter((name) => /^\w+$/.test(name) && !OPTIONS_NOT_KEPT.test(name))
}

/** `earlier` has the values of the variables that a local one now hides. */
function snapshotOf([cwd, , , locals = '', declarations]: Bytes[], earlier: Variables): Snapshot {
  const variables = new Map<string, Bytes>()
  for (const statement of statements(declarations)) {
    // One without a value belongs to a module. A tied pair, such as `PATH path`, comes once for each half.
    const name = /^(?:typeset|export)(?: -\w+| \d+)* ([A-Za-z_\x80-\xff][\w\x80-\xff]*)(?: \w+)?=/.exec(
      statement,
    )?.[1]
    if (name === undefined || NOT_KEPT.test(name)) continue
    const otherHalf = variables.get(name)
    variables.set(name, otherHalf ? tie(otherHalf, statement) : statement)
  }
  for (const name of locals.split(' ')) {
    const hidden = earlier.get(name)
    if (hidden === undefined) variables.delete(name)
    else variables.set(name, hidden)
  }
  return { cwd: line(cwd), variables }
}

/** Each half of a tied pair sets both. So being read-only or unique, which holds for one half, comes afterwards. */
function tie(...halves: Bytes[]): Bytes {
  const afterwards: Bytes[] = []
  const plain = halves.map((half) =>
    half.replace(/ -(\w*T\w*) (\w+) (\w+)=/, (_, flags: string, scalar, array) => {
      const own = flags.replace(/[^rU]/g, '')
      if (own) afterwards.push(`builtin typeset -${own} ${flags.includes('a') ? array : scalar}`)
      return ` -${flags.replace(/[rU]/g, '')} ${scalar} ${array}=`
    }),
  )
  return [...plain, ...afterwards].join('\n')
}
