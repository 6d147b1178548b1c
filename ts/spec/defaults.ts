// A runtime's defaults for the specs that it is given.

import type { CommandDefaults } from '../../index.js'
import * as check from './check.ts'
import { checkCommand, COMMAND_KEYS, STARTER } from './command.ts'
import { isConfinement, rulesOf } from './confine.ts'

export const DEFAULT_KEYS = COMMAND_KEYS.filter(
  (key) => key !== 'argv' && key !== 'argv0' && key !== 'signal',
)

/** The objects that restrict a command. One in a spec takes the place of the default, and is not merged with it. */
const RESTRICTIONS = ['confine', 'treeLimits', 'limits'] as const

const warnedAbout = new WeakSet<CommandDefaults>()

/** Checks them now, so that a mistake is reported where it was made. Returns a copy. */
export function checkDefaults(value: unknown, name: string): CommandDefaults {
  const { cwd, env, ...rest } = check.fields(value, name, DEFAULT_KEYS)
  checkCommand({ ...rest, cwd, env, argv: ['any'] })
  // A shared confinement is known by its identity, so it cannot be copied.
  const { confine, ...data } = rest
  const copy = isConfinement(confine) ? { ...structuredClone(data), confine } : structuredClone(rest)
  return { ...copy, cwd, env: { ...(env as object) } } as CommandDefaults
}

/** A field of the spec wins, unless it is `undefined`. The two `env` objects are merged. */
export function withDefaults<Spec extends CommandDefaults>(
  spec: Spec,
  defaults: CommandDefaults | undefined,
): Spec {
  if (defaults === undefined) return spec
  const given = Object.entries(check.record(spec, 'spec')).filter(([, value]) => value !== undefined)
  if (!warnedAbout.has(defaults)) warnOfLostKeys(spec, defaults)
  const env = { ...defaults.env, ...check.optional(check.record, spec.env, 'env') }
  return {
    ...defaults,
    ...Object.fromEntries(given),
    env,
    [STARTER]: Reflect.get(spec, STARTER),
  } as unknown as Spec
}

/** Warns, once for each set of defaults, if a spec drops a restriction without naming it. */
function warnOfLostKeys(spec: CommandDefaults, defaults: CommandDefaults): void {
  const lost = RESTRICTIONS.flatMap((field) => {
    if (spec[field] === undefined || defaults[field] === undefined) return []
    const replacement = rulesOf(check.record(spec[field], field))
    const set = Object.entries(rulesOf(defaults[field])).filter(([, value]) => value !== undefined)
    return set.filter(([key]) => !(key in replacement)).map(([key]) => `${field}.${key}`)
  })
  if (lost.length === 0) return
  warnedAbout.add(defaults)
  process.emitWarning(
    `a command runs without the runtime's default ${lost.join(' and ')}, because an object in its spec replaces the default whole. Repeat the key to keep it, or set it to undefined to drop it on purpose.`,
    { type: 'SpawnkeepWarning', code: 'SPAWNKEEP_DEFAULT_REPLACED' },
  )
}
