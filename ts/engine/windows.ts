// What a host on Windows has to do differently. Its commands run either there or on a Linux far side.

import { addon } from '../native/load.ts'
import { codedError } from '../protocol/errors.ts'
import * as check from '../spec/check.ts'
import { isWindows } from '../support/system.ts'
import type { EngineClient } from './client.ts'

/** The signals that Node can send on Windows. Each ends the process. */
export const WINDOWS_SIGNALS = ['SIGTERM', 'SIGKILL', 'SIGINT', 'SIGQUIT']

/** Node on Windows has no names for most of these. */
const LINUX_SIGNALS = (
  'HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP ' +
  'TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS'
)
  .split(' ')
  .map((name) => `SIG${name}`)

/** Whether the client's commands run on Windows. */
export function runsOnWindows(client: EngineClient): boolean {
  return isWindows && client.link === undefined
}

/** Checks the name of a signal for one of the client's commands. */
export function signalFor(client: EngineClient, value: unknown, name: string): string {
  const signal =
    isWindows && LINUX_SIGNALS.includes(value as string) ? (value as string) : check.signalName(value, name)
  if ((runsOnWindows(client) ? WINDOWS_SIGNALS : isWindows ? LINUX_SIGNALS : [signal]).includes(signal))
    return signal
  throw codedError(
    'UNSUPPORTED',
    `${signal} cannot be sent on ${runsOnWindows(client) ? 'Windows' : 'Linux'}`,
  )
}

/** Whether `command` is a path that depends on the working directory, and so neither absolute nor a bare name. */
export function isRelativePath(client: EngineClient, command: string): boolean {
  if (!runsOnWindows(client)) return command.includes('/') && !command.startsWith('/')
  return /[\\/:]/.test(command) && !/^([a-z]:|[\\/])[\\/]/i.test(command)
}

/** The key by which `env` sets or removes `PATH`, if it does. */
export function pathKey(client: EngineClient, env: object): string | undefined {
  return Object.keys(env).findLast((key) => (runsOnWindows(client) ? key.toUpperCase() : key) === 'PATH')
}

let waitsAtExit = false

/** A thread of the host sets a released tree free, so a host that exits right after `release()` must let it finish. */
export function finishReleaseAtExit(client: EngineClient): void {
  if (waitsAtExit || !runsOnWindows(client)) return
  waitsAtExit = true
  process.once('exit', () => addon().finishReleases())
}
