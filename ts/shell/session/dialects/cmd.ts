// cmd. A script runs as part of a batch file, so it may have many lines.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { toText, type Bytes } from '../state.ts'
import { toBatch } from './batch.ts'
import { CODE_VARIABLE, type Call, type Dialect } from './dialect.ts'
import { overridesOf, reportOf, valueIn } from './environment.ts'

const MARK = '::spawnkeep '

/** In a batch file, only `%` has a meaning between quotes. */
const quoted = (text: string): string => `"${text.replaceAll('%', '%%')}"`

export const cmd: Dialect = {
  launch: (path, _, forProfile) => ({
    // Without /d, cmd runs the AutoRun commands of the registry, which are all the profile that it has.
    argv: [path, ...(forProfile ? [] : ['/d']), '/s', '/c', `""%${CODE_VARIABLE}%""`],
    windowsVerbatimArguments: true,
  }),
  code,
  parse: (report) => reportOf(record(report, 'before'), record(report, 'after'), true),
  valueIn,
  profile: (rest) => rest,
  readsProfileItself: true,
  assign: (name, value, atFront) =>
    atFront
      ? `set ${quoted(`${name}=${value}`).slice(0, -1)};%${name}%"`
      : `set ${quoted(`${name}=${value}`)}`,
  startWith: (state, directories) => ({ cwd: firstThatExists(directories), overrides: overridesOf(state) }),
}

/** cmd only ever runs on this machine. If there is none, the start fails on the last. */
function firstThatExists(directories: readonly Bytes[]): string | undefined {
  const paths = directories.map(toText)
  return paths.find((path) => existsSync(path)) ?? paths.at(-1)
}

/** Tells whether cmd would find a program of this name before it found a batch file. */
function programFinder({
  state,
  directories,
  searchPath = process.env.PATH,
}: Call): (name: Bytes) => boolean {
  const ownPath = state.variables.get('PATH')
  const listed = (ownPath ? toText(valueIn(ownPath)) : (searchPath ?? '')).replaceAll('"', '').split(';')
  const folders = [...directories.slice(0, 1).map(toText), ...listed.filter(Boolean)]
  const known = new Map<Bytes, boolean>()
  return (name) => {
    if (!known.has(name)) {
      const files = folders.flatMap((folder) =>
        ['.com', '.exe', '.bat', '.cmd'].map((extension) => join(folder, toText(name) + extension)),
      )
      known.set(name, /\.(com|exe)$/.test(files.find((file) => existsSync(file)) ?? ''))
    }
    return known.get(name) === true
  }
}

function code(call: Call): Bytes {
  const { script, reportPath } = call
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
    ...toBatch(script, programFinder(call)),
    '',
  ].join('\r\n')
}

function record(report: Bytes, name: string): Bytes[] | undefined {
  const lines = report.split('\r\n')
  const start = lines.indexOf(MARK + name)
  const end = lines.indexOf(`${MARK}end`, start)
  return start === -1 || end === -1 ? undefined : lines.slice(start + 1, end)
}
