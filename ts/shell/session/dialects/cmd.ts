// cmd. A script runs as part of a batch file, so it may have many lines.

import { existsSync } from 'node:fs'
import { toText, withAncestors, type Bytes } from '../state.ts'
import { CODE_VARIABLE, type Call, type Dialect } from './dialect.ts'
import { overridesOf, reportOf } from './environment.ts'

const MARK = '::spawnkeep '

/** In a batch file, only `%` has a meaning between quotes. */
const quoted = (text: string): string => `"${text.replaceAll('%', '%%')}"`

export const cmd: Dialect = {
  launch: (path, forProfile) => ({
    // Without /d, cmd runs the AutoRun commands of the registry, which are all the profile that it has.
    argv: [path, ...(forProfile ? [] : ['/d']), '/s', '/c', `""%${CODE_VARIABLE}%""`],
    windowsVerbatimArguments: true,
  }),
  code,
  parse: (report) => reportOf(record(report, 'before'), record(report, 'after'), true),
  profile: (rest) => rest,
  readsProfileItself: true,
  assign: (name, value = '', atFront) =>
    atFront
      ? `set ${quoted(`${name}=${value}`).slice(0, -1)};%${name}%"`
      : `set ${quoted(`${name}=${value}`)}`,
  startWith: (state) => ({
    // cmd only ever runs on this machine.
    cwd:
      state.cwd &&
      withAncestors(state.cwd)
        .map(toText)
        .find((directory) => existsSync(directory)),
    overrides: overridesOf(state),
  }),
}

function code({ script, reportPath }: Call): Bytes {
  const snapshot = (name: string): string[] =>
    reportPath
      ? [`echo ${MARK}${name}`, 'cd', 'set', `echo ${MARK}end`].map(
          (command) => `@>>${quoted(reportPath)} ${command}`,
        )
      : []
  return [
    '@echo off',
    // The rest of this file, and the report, are then UTF-8.
    '"%SystemRoot%\\System32\\chcp.com" 65001 <nul >nul 2>&1',
    `set ${CODE_VARIABLE}=`,
    ...snapshot('before'),
    'cd .',
    'call :spawnkeep_script',
    `@set ${CODE_VARIABLE}=%errorlevel%`,
    ...snapshot('after'),
    `@exit %${CODE_VARIABLE}%`,
    ':spawnkeep_script',
    ...script.split(/\r?\n/).map(leavingOnlyTheScript),
    '',
  ].join('\r\n')
}

/** Nothing runs after a plain `exit`, so it becomes `exit /b`. Text in quotes is left as it is. */
function leavingOnlyTheScript(line: Bytes): Bytes {
  const command =
    /"[^"]*"?|\^.|((?:^\s*if\s[^&|(]*\s|^|[&|(]|\belse\s)\s*@?exit)(?=(?:\s+(?:-?\d+|%\w+%))?\s*(?:$|[&|)]))/gi
  return line.replace(command, (match, exit?: string) => (exit ? `${exit} /b` : match))
}

function record(report: Bytes, name: string): Bytes[] | undefined {
  const lines = report.split('\r\n')
  const start = lines.indexOf(MARK + name)
  const end = lines.indexOf(`${MARK}end`, start)
  return start === -1 || end === -1 ? undefined : lines.slice(start + 1, end)
}
