// Turns the fields that all specs share into the engine's terms.

import { fileURLToPath } from 'node:url'
import type { ProcessInfo } from '../../index.js'
import type { Program, Spec } from '../protocol/wire.ts'
import * as check from './check.ts'
import { checkConfine } from './confine.ts'
import { checkEnvironment } from './environment.ts'
import { checkLimits, checkTreeLimits } from './limits.ts'

const DEFAULT_GRACE_MS = 2000

export const COMMAND_KEYS = [
  'argv',
  'argv0',
  'cwd',
  'env',
  'inheritEnv',
  'dropEnv',
  'keepEnv',
  'graceMs',
  'timeoutMs',
  'idleTimeoutMs',
  'signal',
  'tag',
  'user',
  'nice',
  'oomScoreAdj',
  'limits',
  'treeLimits',
  'confine',
  'cgroup',
  'windowsVerbatimArguments',
] as const

/** A caller's spec after its checks: `spec` goes to the engine, and the host acts on the rest. */
export interface CheckedSpec {
  spec: Spec
  tag?: string | undefined
  signal?: AbortSignal | undefined
  /** Written to stdin, which is then closed. */
  input?: Uint8Array | undefined
  /** Chooses what becomes of the leftovers, in place of `spec.leftovers`. */
  chooseLeftovers?: ((processes: ProcessInfo[]) => unknown) | undefined
  /** The whole environment, as NUL-ended entries, in place of the host's. */
  baseEnv?: string | undefined
  /** A `Starter`, which the runtime calls in place of starting the command itself. */
  starter?: unknown
  /** What errors, traces and job lists show in place of the real `argv`. */
  shownArgv?: readonly string[] | undefined
}

/** The key under which a spec carries a `Starter`. As a symbol, it survives spreading and is no option. */
export const STARTER = Symbol.for('spawnkeep.starter')

const nice = check.integer(-20, 19)
const oomScore = check.integer(-1000, 1000)

/** Checks the fields that every spec has. The caller fills in `stdio`. */
export function checkCommand(given: Partial<Record<(typeof COMMAND_KEYS)[number], unknown>>): CheckedSpec {
  const argv = check.texts(given.argv, 'argv')
  if (!argv[0]) throw check.invalid('argv must start with a program')
  const argv0 = check.optional(check.text, given.argv0, 'argv0')
  const program: Program = {
    file: argv[0],
    argv: argv0 === undefined ? argv : argv.with(0, argv0),
    cwd: check.optional(path, given.cwd, 'cwd'),
    env: checkEnvironment(given),
    graceMs: check.optional(check.delay, given.graceMs, 'graceMs') ?? defaultGraceMs(),
    user: check.optional(user, given.user, 'user'),
    nice: check.optional(nice, given.nice, 'nice'),
    oomScoreAdj: check.optional(oomScore, given.oomScoreAdj, 'oomScoreAdj'),
    limits: check.optional(checkLimits, given.limits, 'limits') ?? {},
    treeLimits: check.optional(checkTreeLimits, given.treeLimits, 'treeLimits'),
    confine: check.optional(checkConfine, given.confine, 'confine'),
    cgroup: check.optional(absolutePath, given.cgroup, 'cgroup'),
    windowsVerbatimArguments:
      check.optional(check.flag, given.windowsVerbatimArguments, 'windowsVerbatimArguments') ?? false,
  }
  return {
    spec: {
      program,
      stdio: [],
      timeoutMs: check.optional(check.deadline, given.timeoutMs, 'timeoutMs'),
      idleTimeoutMs: check.optional(check.deadline, given.idleTimeoutMs, 'idleTimeoutMs'),
      drainMs: program.graceMs,
    },
    shownArgv: argv,
    tag: check.optional(check.text, given.tag, 'tag'),
    signal: check.optional(check.abortSignal, given.signal, 'signal'),
    starter: (given as { [STARTER]?: unknown })[STARTER],
  }
}

/** The grace of a command that names none. The variable is read each time, like the rest of the environment. */
export function defaultGraceMs(): number {
  const setting = process.env.SPAWNKEEP_GRACE_MS
  if (!setting) return DEFAULT_GRACE_MS
  if (/^\d+$/.test(setting) && Number(setting) <= check.MAX_MS) return Number(setting)
  throw check.invalid(
    `SPAWNKEEP_GRACE_MS must be a whole number of milliseconds from 0 to ${check.MAX_MS}, not ${JSON.stringify(setting)}`,
  )
}

export function path(value: unknown, name: string): string {
  if (!(value instanceof URL)) return check.word(value, name)
  if (value.protocol !== 'file:') throw check.invalid(`${name} must be a file: URL, not ${value.protocol}`)
  return check.word(fileURLToPath(value), name)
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
