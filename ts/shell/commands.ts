// How each kind of shell is handed a script, so that all of it runs, its output is UTF-8, and the exit
// code is that of the program that failed.

import { win32 } from 'node:path'
import type { Shell } from '../../index.js'
import * as check from '../spec/check.ts'

type Writer = (path: string, script: string, login: boolean) => ReturnType<Shell['command']>

export const forPosix: Writer = (path, script, login) => ({
  argv: [path, ...(login ? ['-l'] : []), '-c', ...(/^[-+]/.test(script) ? ['--'] : []), script],
})

/** Git Bash drops all but the first 8,186 characters of an argument. */
const MSYS_PIECES = /[^]{1,8000}/gu

export const forMsys: Writer = (path, script, login) => {
  const pieces = script.match(MSYS_PIECES) ?? []
  // The script starts on the same line as what removes its pieces, so its line numbers stay right.
  const joiner = `eval "set --; ${pieces.map((_, index) => `\${${index + 1}}`).join('')}"`
  const words =
    pieces.length > 1
      ? [...forPosix(path, joiner, login).argv, win32.parse(path).name, ...pieces]
      : forPosix(path, script, login).argv
  // It splits its command line by Cygwin's rules, under which the usual quoting loses backslashes.
  const quoted = words
    .slice(1)
    .map((word) => (/^-[-lc]$/.test(word) ? word : `"${word.replace(/["\\]/g, '\\$&')}"`))
  return { argv: [path, ...quoted], windowsVerbatimArguments: true }
}

/** Constrained language mode refuses this, and the script must still run there. */
const POWERSHELL_UTF8 =
  'try { $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false) } catch {}; '

/** By itself, PowerShell exits with 1 whatever the last program's code was. */
const POWERSHELL_EXIT =
  '\n\nif (-not $?) { if (Test-Path Variable:LASTEXITCODE) { if ($LASTEXITCODE) { exit $LASTEXITCODE } }; exit 1 }'

/** Version 5.1 runs no script file by default, not even npm's. It gets the default of later versions. */
export function powerShellPolicy(path: string): string[] {
  return /powershell\.exe$/i.test(path) ? ['-ExecutionPolicy', 'RemoteSigned'] : []
}

export const forPowerShell: Writer = (path, script, login) => {
  const body = script + POWERSHELL_EXIT
  // These must come first in their script, which therefore becomes a block of its own.
  const hasPreamble = /^\s*(using\s|param\s*\(|\[CmdletBinding)/im.test(script)
  const source = hasPreamble
    ? `. ([ScriptBlock]::Create('${body.replace(/['\u2018-\u201B]/g, '$&$&')}'))`
    : body
  const flags = ['-NoLogo', ...(login ? [] : ['-NoProfile']), '-NonInteractive', ...powerShellPolicy(path)]
  return { argv: [path, ...flags, '-Command', POWERSHELL_UTF8 + source] }
}

const CMD_MAX_LENGTH = 8191

export const forCmd: Writer = (path, source, login) => {
  const script = source.trimEnd()
  if (/[\r\n]/.test(script))
    throw check.invalid('script must be a single line, as cmd would ignore the others; join them with &&')
  const flags = [...(login ? [] : ['/d']), '/s', '/c']
  // cmd goes on writing in the code page that it started with, so a first one changes that for a second.
  // The carets keep the first from obeying anything in the script, or expanding a variable in it.
  const escaped = `"${script}"`.replace(/[\^&|<>()"]|(?<=%)./gu, '^$&')
  const chcp = win32.join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', 'chcp.com')
  const line = `""${chcp}" 65001 <nul >nul 2>&1 & "${path}" ${flags.join(' ')} ${escaped}"`
  const outer = [path, '/d', '/v:off', '/s', '/c', line]
  const fits = outer.join(' ').length + 2 <= CMD_MAX_LENGTH
  return { argv: fits ? outer : [path, ...flags, `"${script}"`], windowsVerbatimArguments: true }
}
