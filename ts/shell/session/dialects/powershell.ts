// PowerShell, on any system.

import { CODE_FD } from '../../../handle/side-pipes.ts'
import { powerShellPolicy } from '../../commands.ts'
import callScript from '../scripts/powershell-call.ps1'
import { toBytes, type Bytes } from '../state.ts'
import { CANNOT_ENTER, CODE_VARIABLE, record, type Dialect } from './dialect.ts'
import { overridesOf, reportOf, valueIn } from './environment.ts'

/** PowerShell has five kinds of single quote. In base64, none of them needs a thought. */
const encode = (bytes: Bytes): string => `'${Buffer.from(bytes, 'latin1').toString('base64')}'`
const literal = (text: string): string => `(& $SpawnkeepCall.Decode ${encode(toBytes(text))})`

/** Functions do not last, so the one that prompt hooks are added to is run here. */
const PROFILE = `foreach ($_ in $PROFILE.AllUsersAllHosts, $PROFILE.AllUsersCurrentHost, $PROFILE.CurrentUserAllHosts, $PROFILE.CurrentUserCurrentHost) {
  if ([IO.File]::Exists($_)) { . $_ }
}
try { $null = prompt } catch {}`

export function powershell(onWindows: boolean): Dialect {
  // Code that is not run as a file is not subject to the execution policy.
  const source = onWindows ? `$env:${CODE_VARIABLE}` : `'/dev/fd/${CODE_FD}'`
  const main = `. ([scriptblock]::Create([IO.File]::ReadAllText(${source})))`
  return {
    launch: (path) => ({
      argv: [path, '-NoLogo', '-NoProfile', '-NonInteractive', ...powerShellPolicy(path), '-Command', main],
    }),
    code({ state, directories, script, reportPath = '' }) {
      const variables = [...overridesOf(state), CODE_VARIABLE].map((entry) => encode(toBytes(entry)))
      return `$SpawnkeepCall = @{ Failed = $false; Report = ${encode(reportPath)}; Variables = @(${variables.join(', ')})
Directories = @(${directories.map(encode).join(', ')}); Script = ${encode(script)}; CannotEnter = ${encode(CANNOT_ENTER)} }\n${callScript}`
    },
    parse: (report) => reportOf(record(report, 'before'), record(report, 'after'), onWindows),
    valueIn,
    profile: (rest) => `${PROFILE}\n${rest}`,
    assign(name, value, atFront) {
      const rest = atFront ? ` + [IO.Path]::PathSeparator + $env:${name}` : ''
      return `[Environment]::SetEnvironmentVariable(${literal(name)}, ${literal(value)}${rest})`
    },
  }
}
