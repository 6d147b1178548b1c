// A runtime's defaults for the specs that it is given.

import type { CommandDefaults } from '../../index.js'
import * as check from './check.ts'
import { COMMAND_KEYS, checkCommand, STARTER } from './command.ts'

const DEFAULT_KEYS = COMMAND_KEYS.filter((key) => key !== 'argv' && key !== 'signal')

/** Checks them now, so that a mistake is reported where it was made. Returns a copy. */
export function checkDefaults(value: unknown, name: string): CommandDefaults {
  const { cwd, env, ...rest } = check.fields(value, name, DEFAULT_KEYS)
  checkCommand({ ...rest, cwd, env, argv: ['any'] })
  return { ...structuredClone(rest), cwd, env: { ...(env as object) } } as CommandDefaults
}

/** A field of the spec wins, unless it is `undefined`. The two `env` objects are merged. */
export function withDefaults<Spec extends CommandDefaults>(
  spec: Spec,
  defaults: CommandDefaults | undefined,
): Spec {
  if (defaults === undefined) return spec
  const given = Object.entries(check.record(spec, 'spec')).filter(([, value]) => value !== undefined)
  const env = { ...defaults.env, ...check.optional(check.record, spec.env, 'env') }
  return {
    ...defaults,
    ...Object.fromEntries(given),
    env,
    [STARTER]: Reflect.get(spec, STARTER),
  } as unknown as Spec
}
