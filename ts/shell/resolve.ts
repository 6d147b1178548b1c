// `resolveShell`: finds a shell on a runtime's machine.

import { userInfo } from 'node:os'
import { win32 } from 'node:path'
import type { RunResult, RunSpec, Runtime, Shell, ShellOptions } from '../../index.js'
import { codedError, CommandError } from '../protocol/errors.ts'
import * as check from '../spec/check.ts'
import { forCmd, forMsys, forPosix, forPowerShell } from './commands.ts'

/** The machine on which commands run. */
interface Machine extends Pick<Runtime, 'resolveExecutable'> {
  run: (spec: RunSpec) => Promise<RunResult>
  isRemote: boolean
  isWindows: boolean
}

const KINDS = new Map<string, Shell['kind']>([
  ['bash', 'bash'],
  ['zsh', 'zsh'],
  ['sh', 'sh'],
  ['dash', 'sh'],
  ['ash', 'sh'],
  ['pwsh', 'powershell'],
  ['powershell', 'powershell'],
  ['cmd', 'cmd'],
])

const preference = check.oneOf('posix', 'user')

export async function resolveShell(machine: Machine, options: ShellOptions = {}): Promise<Shell> {
  const prefer = check.optional(preference, check.fields(options, 'options', ['prefer']).prefer, 'prefer')
  const candidates = machine.isWindows
    ? onWindows(machine, prefer === 'user')
    : onUnix(machine, prefer === 'user')
  for await (const candidate of candidates) {
    const kind = KINDS.get(
      win32
        .basename(candidate)
        .toLowerCase()
        .replace(/\.exe$/, ''),
    )
    const path = kind && (await find(machine, candidate))
    if (kind && path && !(machine.isWindows && isWslLauncher(path)))
      return describe(path, kind, machine.isWindows)
  }
  throw codedError(
    'ENOENT',
    `cannot find a shell: there is no ${machine.isWindows ? 'PowerShell or cmd' : 'bash or sh'}`,
  )
}

async function* onUnix(machine: Machine, usersOwn: boolean): AsyncGenerator<string> {
  if (usersOwn) yield await loginShell(machine)
  yield* ['bash', '/bin/bash', 'sh', '/bin/sh']
}

async function* onWindows(machine: Machine, usersOwn: boolean): AsyncGenerator<string> {
  const { SHELL = '', ProgramFiles, LOCALAPPDATA, SystemRoot = 'C:\\Windows' } = process.env
  const powerShells = [
    'pwsh',
    'powershell',
    `${SystemRoot}\\System32\\WindowsPowerShell\\v1.0\\powershell.exe`,
  ]
  // Windows has no login shell. Its terminals open PowerShell.
  if (usersOwn) yield* [SHELL, ...powerShells]
  // Git's `bin\bash.exe` sets up PATH for the tools that come with it. `git.exe` is in `cmd` or `mingw64\bin`,
  // or is one of Scoop's shims.
  const git = await find(machine, 'git')
  const roots = [
    ...(git ? [`${git}\\..\\..`, `${git}\\..\\..\\..`, `${git}\\..\\..\\apps\\git\\current`] : []),
    ProgramFiles && `${ProgramFiles}\\Git`,
    LOCALAPPDATA && `${LOCALAPPDATA}\\Programs\\Git`,
  ]
  for (const root of roots) if (root) yield win32.join(root, 'bin', 'bash.exe')
  yield* [...powerShells, `${SystemRoot}\\System32\\cmd.exe`, 'cmd']
}

/** `SHELL`, or else the account's shell. It is empty if neither is known. */
export async function loginShell({ isRemote, run }: Pick<Machine, 'isRemote' | 'run'>): Promise<string> {
  if (isRemote) {
    const script = 'printf %s "${SHELL:-$(getent passwd "$(id -u)" | cut -d: -f7)}"'
    return (await run({ argv: ['/bin/sh', '-c', script], cwd: '/', inheritEnv: 'minimal' })).stdout
  }
  try {
    return process.env.SHELL || userInfo().shell || ''
  } catch {
    // In a container, the user may have no account.
    return ''
  }
}

async function find({ resolveExecutable }: Machine, command: string): Promise<string | undefined> {
  try {
    return await resolveExecutable(command)
  } catch (error) {
    // A relative path is a `TypeError`. The other codes mean that the machine could not be asked.
    if (error instanceof CommandError && !/^E[A-Z]+$/.test(error.code)) throw error
    return undefined
  }
}

/** This `bash.exe` runs its script in a virtual machine, where it is outside the tree. */
function isWslLauncher(path: string): boolean {
  return /\\(System32|Sysnative|WindowsApps)\\bash\.exe$/i.test(path)
}

function describe(path: string, kind: Shell['kind'], isWindows: boolean): Shell {
  const write =
    kind === 'powershell' ? forPowerShell : kind === 'cmd' ? forCmd : isWindows ? forMsys : forPosix
  const command: Shell['command'] = (script, options = {}) =>
    write(
      path,
      check.text(script, 'script'),
      check.optional(check.flag, check.fields(options, 'options', ['login']).login, 'login') ?? false,
    )
  return Object.freeze({ path, kind, command })
}
