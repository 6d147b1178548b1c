// Turns the fields that all specs share into the engine's terms.

import type { ProcessInfo } from '../../index.js'
import type { Spec } from '../protocol/wire.ts'
import * as check from './check.ts'
import { toEnvironment } from './environment.ts'
import { checkOptions, type GivenOptions } from './options.ts'

const DEFAULT_GRACE_MS = 2000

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

/** Checks the fields that every spec has. The caller fills in `stdio`. */
export function checkCommand(given: GivenOptions): CheckedSpec {
  const { program, spec, environment, host } = checkOptions(given)
  const { argv = check.texts(undefined, 'argv'), argv0, tag, signal } = host
  if (!argv[0]) throw check.invalid('argv must start with a program')
  const graceMs = program.graceMs ?? defaultGraceMs()
  const line = { file: argv[0], argv: argv0 === undefined ? argv : argv.with(0, argv0) }
  return {
    spec: Object.assign(spec, {
      program: Object.assign(program, line, { env: toEnvironment(environment), graceMs }),
      stdio: [],
      drainMs: graceMs,
    }),
    shownArgv: argv,
    tag,
    signal,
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
