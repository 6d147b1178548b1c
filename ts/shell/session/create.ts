// `createShellSession`: checks the options, tries the shell, and reads the profile.

import type * as api from '../../../index.js'
import type { CommandHandle } from '../../handle/handle.ts'
import type { Launcher } from '../../handle/launcher.ts'
import { codedError } from '../../protocol/errors.ts'
import * as check from '../../spec/check.ts'
import { checkDefaults } from '../../spec/defaults.ts'
import { DEFAULT_KEYS } from '../../spec/options.ts'
import { noop } from '../../support/async.ts'
import { isWindows } from '../../support/system.ts'
import { call, EMPTY_CALL, shellError, type Setup } from './call.ts'
import { confineSession, withConfinement, type Confined } from './confinement.ts'
import { bash } from './dialects/bash.ts'
import { cmd } from './dialects/cmd.ts'
import type { Dialect } from './dialects/dialect.ts'
import { powershell } from './dialects/powershell.ts'
import { sh } from './dialects/sh.ts'
import { zsh } from './dialects/zsh.ts'
import { readProfile } from './profile.ts'
import { overFiles, overPipes } from './script-channel.ts'
import { ShellSession } from './session.ts'
import { EMPTY_STATE, toText } from './state.ts'

const kind = check.oneOf('bash', 'zsh', 'sh', 'powershell', 'cmd')

export async function createShellSession(
  runtime: Launcher,
  options: unknown = {},
): Promise<api.ShellSession> {
  const {
    shell: givenShell,
    profile,
    ...rest
  } = check.fields(options, 'options', [...DEFAULT_KEYS, 'shell', 'profile'])
  const wantsProfile = check.optional(check.flag, profile, 'profile')
  const defaults = runtime.withDefaults(checkDefaults(rest, 'options'))
  const shell = check.optional(checkShell, givenShell, 'shell') ?? (await runtime.resolveShell())
  const onWindows = isWindows && !runtime.isRemote
  const dialect = dialectOf(shell, onWindows)
  const channel = onWindows
    ? overFiles((await runtime.client().query({ type: 'privateDirectory' }, 'resolved')).path)
    : overPipes
  const unshared: Setup = { runtime, shell, dialect, channel, onWindows, defaults }

  const trees: CommandHandle[] = []
  const onTree = (tree: CommandHandle): void => void trees.push(tree)
  let confined: Confined | undefined
  try {
    const { report, result } = await call(unshared, EMPTY_STATE, '', EMPTY_CALL, onTree)
    if (!report.before || !report.after) {
      const message = `${shell.path} did not run an empty script as ${shell.kind} would`
      throw shellError('COMMAND_FAILED', message, result)
    }
    const { cwd } = report.before
    confined = await confineSession(unshared, toText(cwd))
    const setup = withConfinement(unshared, confined?.confinement)
    const first = { ...EMPTY_STATE, cwd }
    const state = wantsProfile ? await readProfile(setup, first, report.before, onTree) : first
    return new ShellSession(setup, confined, state, trees)
  } catch (error) {
    await Promise.allSettled(trees.map((tree) => tree[Symbol.asyncDispose]()))
    await confined?.release?.().catch(noop)
    throw error
  }
}

function checkShell(value: unknown, name: string): api.Shell {
  const shell = check.record(value, name)
  check.word(shell.path, `${name}.path`)
  kind(shell.kind, `${name}.kind`)
  return value as api.Shell
}

function dialectOf(shell: api.Shell, onWindows: boolean): Dialect {
  if (shell.kind === 'bash') return bash(onWindows)
  if (shell.kind === 'powershell') return powershell(onWindows)
  const dialect = (onWindows ? { cmd } : { zsh, sh })[shell.kind]
  if (dialect) return dialect
  throw codedError(
    'UNSUPPORTED',
    `a session cannot use ${shell.kind} ${onWindows ? 'on' : 'outside'} Windows`,
  )
}
