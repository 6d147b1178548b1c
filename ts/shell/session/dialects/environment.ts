// What PowerShell and cmd have in common: their state is a directory and an environment.

import { toText, type Bytes, type Report, type Snapshot, type State } from '../state.ts'
import { CODE_VARIABLE } from './dialect.ts'

/** Takes the fields of each snapshot, which are the directory and then `NAME=value` entries. */
export function reportOf(
  first: Bytes[] | undefined,
  last: Bytes[] | undefined,
  ignoresCase: boolean,
): Report {
  const snapshotOf = ([cwd = '', ...entries]: Bytes[]): Snapshot => {
    const variables = new Map<string, Bytes>()
    for (const entry of entries) {
      const name = toText(entry.slice(0, Math.max(entry.indexOf('='), 0)))
      if (name && name !== CODE_VARIABLE) variables.set(ignoresCase ? name.toUpperCase() : name, entry)
    }
    return { cwd, variables }
  }
  if (!first) return {}
  const before = snapshotOf(first)
  return last ? { before, after: { ...snapshotOf(last), functions: [], settings: [] } } : { before }
}

/** `NAME=value` for each variable that is set, and a bare `NAME` for each that is removed. */
export function overridesOf({ variables }: State): string[] {
  return [...variables].map(([name, entry]) => (entry === undefined ? name : toText(entry)))
}

export const valueIn = (entry: Bytes): Bytes => entry.slice(entry.indexOf('=') + 1)
