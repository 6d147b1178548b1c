// sh: dash, BusyBox's ash, or bash under that name. It has no way to print a function.

import { REPORT_FD } from '../../../handle/side-pipes.ts'
import hooksScript from '../scripts/sh-hooks.sh'
import profileScript from '../scripts/sh-profile.sh'
import systemProfile from '../scripts/system-profile.sh'
import type { Bytes, Report, Snapshot } from '../state.ts'
import { fill, record, type Call, type Dialect } from './dialect.ts'
import { assign, enter, line, LOAD, quote, REPORT_IS_OPEN, restore, statements, valueIn } from './posix.ts'

/** These belong to one process, or change by themselves. Some are read-only, and setting one would end the shell. */
const NOT_KEPT =
  /^(__spawnkeep_\w*|_|BASH(PID|OPTS|_\w*)|DIRSTACK|EPOCH(REALTIME|SECONDS)|FUNCNAME|GROUPS|LINENO|OPTIND|PIPESTATUS|PS[12]|PWD|S?RANDOM|SECONDS|SHELLOPTS)$/

const SAVE = '{ __spawnkeep_save && :; } 2>/dev/null'
const HOOKS = fill(hooksScript, {
  REPORT_FD,
  IS_OPEN: REPORT_IS_OPEN.map((test) => `[ ${test} ]`).join(' || '),
  SAVE: quote(SAVE),
})

// It is one line, so that the script's first line is line 1. The last step saves the state even if
// `command trap` has replaced the EXIT trap.
const MAIN = `${LOAD} && [ "\${__spawnkeep_script+set}" ] || exit 126; eval "$__spawnkeep_script"; ${SAVE}`

export const sh: Dialect = {
  launch: (path, _, forProfile) => ({ argv: [path, ...(forProfile ? ['-i'] : []), '-c', MAIN] }),
  code,
  parse,
  valueIn,
  profile: (rest) => `{\n${systemProfile}\n${profileScript}\n${rest}\n}`,
  assign,
}

function code({ state, directories, script, reportPath }: Call): Bytes {
  const ready = `trap ${quote(SAVE)} EXIT; alias trap=__spawnkeep_trap; __spawnkeep_snapshot before`
  // The last part is one group, so that it does nothing unless it has come whole.
  return `${enter(directories, '')}\n${restore(state.variables, '')}
${reportPath ? HOOKS : '__spawnkeep_save() { return; }'}
{ ${reportPath ? ready : ':'}; __spawnkeep_script=${quote(script)}; }\n`
}

function parse(report: Bytes): Report {
  const [first, last] = [record(report, 'before'), record(report, 'after')]
  if (!first) return {}
  const before = snapshotOf(first)
  return last ? { before, after: { ...snapshotOf(last), functions: [], settings: [] } } : { before }
}

function snapshotOf([cwd, assignments, exports]: Bytes[]): Snapshot {
  const exported = new Set(statements(exports).map((statement) => /^export (\w+)/.exec(statement)?.[1]))
  const variables = new Map<string, Bytes>()
  for (const statement of statements(assignments)) {
    const name = /^([A-Za-z_]\w*)=/.exec(statement)?.[1]
    if (name === undefined || NOT_KEPT.test(name)) continue
    variables.set(name, exported.has(name) ? `${statement}; export ${name}` : statement)
  }
  return { cwd: line(cwd), variables }
}
