// The options that every way to start a command has. Each has one row here, and all lists of them follow from it.

import type { CommandSpec } from '../../index.js'
import type { Program, Spec } from '../protocol/wire.ts'
import * as check from './check.ts'
import { checkConfine } from './confine.ts'
import { inheritance, overrides, type EnvironmentOptions } from './environment.ts'
import { checkLimits, checkTreeLimits } from './limits.ts'

/** Where checked options go, each under its own name. */
export interface Destinations {
  /** To the keeper, as they are. */
  program: Partial<Program>
  /** To the engine, as they are. */
  spec: Partial<Spec>
  /** Together they make the program's environment. */
  environment: EnvironmentOptions
  /** The host acts on these itself. */
  host: { argv?: string[]; argv0?: string; tag?: string; signal?: AbortSignal }
}

/** A row compiles only if its destination has a field of that name, and its check gives that field's type. */
type Row<Key> = {
  [To in keyof Destinations]: Key extends keyof Destinations[To]
    ? { to: To; check: check.Check<Destinations[To][Key]> }
    : never
}[keyof Destinations] & {
  /** Whether it restricts the command, so that the `child_process` functions take it too, and never drop it. */
  restricts?: true
  /** Whether it belongs to one command, and so cannot be a default. */
  isUnique?: true
  /** Whether it adds to its default: an object key by key, and a list at its end. */
  merges?: true
}

const OPTIONS = {
  argv: { to: 'host', check: check.texts, isUnique: true },
  argv0: { to: 'host', check: check.text, isUnique: true },
  cwd: { to: 'program', check: check.path },
  env: { to: 'environment', check: overrides, merges: true },
  inheritEnv: { to: 'environment', check: inheritance },
  dropEnv: { to: 'environment', check: check.texts, merges: true },
  keepEnv: { to: 'environment', check: check.texts },
  graceMs: { to: 'program', check: check.delay },
  timeoutMs: { to: 'spec', check: check.deadline },
  idleTimeoutMs: { to: 'spec', check: check.deadline },
  signal: { to: 'host', check: check.abortSignal, isUnique: true },
  tag: { to: 'host', check: check.text },
  user: { to: 'program', check: user, restricts: true },
  nice: { to: 'program', check: check.integer(-20, 19), restricts: true },
  oomScoreAdj: { to: 'program', check: check.integer(-1000, 1000), restricts: true },
  limits: { to: 'program', check: checkLimits, restricts: true, merges: true },
  treeLimits: { to: 'program', check: checkTreeLimits, restricts: true, merges: true },
  confine: { to: 'program', check: checkConfine, restricts: true, merges: true },
  cgroup: { to: 'program', check: absolutePath, restricts: true },
  windowsVerbatimArguments: { to: 'program', check: check.flag },
} satisfies { [Key in keyof CommandSpec]-?: Row<Key> }

type Option = keyof typeof OPTIONS

export type Restriction = {
  [Key in Option]: (typeof OPTIONS)[Key] extends { restricts: true } ? Key : never
}[Option]

export const COMMAND_KEYS = Object.keys(OPTIONS) as Option[]
export const DEFAULT_KEYS = COMMAND_KEYS.filter((key) => !Object.hasOwn(OPTIONS[key], 'isUnique'))
export const MERGED_KEYS = COMMAND_KEYS.filter((key) => Object.hasOwn(OPTIONS[key], 'merges'))
export const RESTRICTION_KEYS = COMMAND_KEYS.filter((key) => Object.hasOwn(OPTIONS[key], 'restricts'))

export type GivenOptions = Partial<Record<Option, unknown>>

/** Checks the options that are set, and sorts them by their destinations. */
export function checkOptions(given: GivenOptions): Destinations {
  const sorted: Record<keyof Destinations, Record<string, unknown>> = {
    program: {},
    spec: {},
    environment: {},
    host: {},
  }
  for (const key of COMMAND_KEYS) {
    const value = given[key]
    if (value !== undefined) sorted[OPTIONS[key].to][key] = OPTIONS[key].check(value, key)
  }
  return sorted
}

function absolutePath(value: unknown, name: string): string {
  if (!check.text(value, name).startsWith('/')) throw check.invalid(`${name} must be an absolute path`)
  return value as string
}

function user(value: unknown, name: string): string {
  return typeof value === 'number'
    ? String(check.integer(0, 2 ** 32 - 2)(value, name))
    : check.word(value, name)
}
