// Turns the fields that shape a command's environment into the engine's terms.

import type { Environment } from '../protocol/wire.ts'
import * as check from './check.ts'

/** What `inheritEnv: 'minimal'` passes on. These are whole names, since a pattern could let a secret through. */
const MINIMAL = [
  'PATH HOME USER LOGNAME SHELL TERM TZ TMPDIR TEMP TMP',
  'LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME',
  // macOS
  '__CF_USER_TEXT_ENCODING',
  // Windows
  'APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA LOGONSERVER NUMBER_OF_PROCESSORS OS PATHEXT',
  'PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PSMODULEPATH SYSTEMDRIVE SYSTEMROOT',
  'USERDOMAIN USERNAME USERPROFILE WINDIR',
].flatMap((names) => names.split(' '))

export const inheritance = check.oneOf('scrubbed', 'all', 'none', 'minimal')

/** The options after their checks. */
export interface EnvironmentOptions {
  env?: string[]
  inheritEnv?: ReturnType<typeof inheritance>
  dropEnv?: string[]
  keepEnv?: string[]
}

export function toEnvironment(options: EnvironmentOptions): Environment {
  const { inheritEnv: base = 'scrubbed', keepEnv: keep = [] } = options
  const env: Environment = {
    inherit: base !== 'none' || keep.length > 0,
    scrub: base === 'scrubbed',
    drop: options.dropEnv ?? [],
    overrides: options.env ?? [],
  }
  if (base === 'minimal') keep.push(...MINIMAL)
  return keep.length === 0 ? env : { ...env, keep, keepOnly: base === 'minimal' || base === 'none' }
}

/** `NAME=value` for each name that is set, and a bare `NAME` for each that is removed. */
export function overrides(value: unknown, name: string): string[] {
  return Object.entries(check.record(value, name)).map(([key, setting]) => {
    if (!/^[^=]+$/.test(key) || key.includes('\0'))
      throw check.invalid(`${name} has an invalid name, ${JSON.stringify(key)}`)
    return setting === undefined ? key : `${key}=${check.text(setting, `${name}.${key}`)}`
  })
}
