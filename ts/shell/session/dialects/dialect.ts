// What a session needs to know about one kind of shell.

import type { CommandSpec } from '../../../../index.js'
import type { Bytes, Report, State } from '../state.ts'

export interface Call {
  state: State
  /** Where the script may run: the shell enters the first that it can. Without any, it stays where it was started. */
  directories: readonly Bytes[]
  script: Bytes
  /** The path to which the shell adds its report. Without one, the script cannot change the session. */
  reportPath: Bytes | undefined
  /** The `PATH` that the spec gives the shell, if it gives one. */
  searchPath: string | undefined
}

export interface Dialect {
  /** Starts a shell that loads its code from `CODE_FD`, or on Windows from the file in `CODE_VARIABLE`. */
  launch(
    path: string,
    script: string,
    forProfile: boolean,
  ): Pick<CommandSpec, 'argv' | 'windowsVerbatimArguments'>
  /** The code that restores the state, runs the script and reports. */
  code(call: Call): Bytes
  /** `state` is what the shell was given to restore. */
  parse(report: Bytes, state: State): Report
  /** A variable's value, from the form in which the state has it. */
  valueIn(declaration: Bytes): Bytes
  /** A script that reads the user's start-up files, drops what only a keyboard would use, and then runs `rest`. */
  profile(rest: string): string
  /** Set if a shell that is launched for the profile reads the files by itself, before it can report. */
  readonly readsProfileItself?: true
  /** A script that runs the prompt hooks which those files have set, removes them, and then runs `rest`. */
  promptHooks?(rest: string): string
  /** A script that sets an environment variable. With `atFront`, it adds to a list of directories. */
  assign(name: string, value: string, atFront: boolean): string
  /** The part of the state that the shell is started with, in place of restoring it from code. */
  startWith?(state: State, directories: readonly Bytes[]): { cwd?: string | undefined; overrides: string[] }
}

/** What a shell says, before it exits with 126, if it can enter none of a call's directories. */
export const CANNOT_ENTER = "cannot enter the session's directory, so the script has not run"

/** On Windows, where a shell gets no descriptor above 2, this names the file that has the code. */
export const CODE_VARIABLE = 'SPAWNKEEP_SESSION_CODE'

/** Puts values in the place of each `@NAME@` of a script. */
export function fill(script: string, values: Record<string, string | number>): string {
  return script.replace(/@([A-Z_]+)@/g, (_, name: string) => String(values[name]))
}

/**
 * The fields of a report's last record of this name that is whole. A record is its name, its fields and
 * `end`, each with a NUL on both sides.
 */
export function record(report: Bytes, name: string): Bytes[] | undefined {
  const [opening, closing] = [`\0${name}\0`, '\0end\0']
  const last = report.lastIndexOf(closing)
  const at = last === -1 ? -1 : report.lastIndexOf(opening, last)
  if (at === -1) return undefined
  return report.slice(at + opening.length, report.indexOf(closing, at + opening.length)).split('\0')
}
