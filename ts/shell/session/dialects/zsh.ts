// zsh.

import { CODE_FD, REPORT_FD } from '../../../handle/side-pipes.ts'
import hooksScript from '../scripts/zsh-hooks.sh'
import profileScript from '../scripts/zsh-profile.sh'
import type { Bytes, Report, Snapshot, Variables } from '../state.ts'
import { fill, record, type Call, type Dialect } from './dialect.ts'
import { assign, line, missingFrom, quote, restore, statements } from './posix.ts'

/** These belong to one process, change by themselves, or are second names of others. */
const NOT_KEPT =
  /^(__spawnkeep_\w*|_|argv|pipestatus|zshexit_functions|zle_\w*|ZSH_\w*_CONTEXT|E?[GU]ID|USERNAME|ERRNO|OPTIND|PWD|RANDOM|SECONDS|TRY_BLOCK_\w*|TTYIDLE|PROMPT[234]?|prompt|HISTCHARS)$/

/** These would break or silence every later call, or come from how the shell was started. */
const OPTIONS_NOT_KEPT =
  /^(no)?(errexit|errreturn|unset|xtrace|verbose|exec|singlecommand|local\w+|monitor|zle)$/

/** Only the line editor needs these. */
const MODULES_NOT_KEPT = /zsh\/(zle|comp)/

const HOOKS = fill(hooksScript, {
  REPORT_FD,
  ERR_TRAP: quote('{ __spawnkeep_on_error && ((1)) } 2>/dev/null'),
})

const MAIN = [
  `. /dev/fd/${CODE_FD} && (( \${+__spawnkeep_script} )) || exit 126`,
  // The offset empties the variable once it has been expanded.
  'builtin eval "$__spawnkeep_script${0:0:$((__spawnkeep_script=0))}"',
].join('; ')

export const zsh: Dialect = {
  launch: (path, forProfile) => ({ argv: [path, '-f', ...(forProfile ? ['-l', '-i'] : []), '-c', MAIN] }),
  code,
  parse,
  profile: (rest) => `${profileScript}\n${rest}`,
  assign,
}

function code({ state, script, reportPath }: Call): Bytes {
  // `cd -` goes by where zsh has really been, and not by the variable.
  const previous = state.variables.get('OLDPWD')
  const visit = previous && state.cwd ? `${previous}; builtin cd -- "$OLDPWD"` : ''
  // A special variable would stay exported even if it were unset.
  const unexport = `builtin typeset +x ${['OLDPWD', ...state.variables.keys()].join(' ')}`
  // The last part is one group, so that it is parsed before its aliases and options take effect, and does
  // nothing unless it has come whole.
  return `{\n${visit}\n${unexport}\n${restore(state, 'builtin ')}\n} 2>/dev/null
${reportPath ? `${HOOKS}\n__spawnkeep_snapshot before >&${REPORT_FD}` : ''}
builtin unalias -a
${state.functions}
{ __spawnkeep_script=${quote(script)}
{ ((1))\n${state.settings}\n} >/dev/null 2>&1
${reportPath ? `builtin print -n '\\0end\\0' >&${REPORT_FD}` : '((1))'} }\n`
}

function parse(report: Bytes): Report {
  const [first, last] = [record(report, 'before'), record(report, 'after')]
  if (!first) return {}
  const before = snapshotOf(first, new Map())
  if (!last) return { before }
  const [functions = '', aliases, umask, ...directories] = last.slice(5)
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
  return {
    before,
    after: { ...snapshotOf(last, before.variables), functions, settings: settings.join('\n') },
  }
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
    variables.set(name, otherHalf ? `${otherHalf}\n${statement}` : statement)
  }
  for (const name of locals.split(' ')) {
    const hidden = earlier.get(name)
    if (hidden === undefined) variables.delete(name)
    else variables.set(name, hidden)
  }
  return { cwd: line(cwd), variables }
}
