// A runtime's defaults for the specs that it is given.

import type { CommandDefaults } from '../../index.js'
import * as check from './check.ts'
import { STARTER } from './command.ts'
import { FIRM, isConfinement } from './confine.ts'
import { checkOptions, DEFAULT_KEYS, MERGED_KEYS } from './options.ts'

type Fields = Record<string, unknown>

/** The lists of `confine` to which a spec adds, in place of replacing them. */
const JOINED = ['hide', 'readOnly', 'except']

/** Checks them now, so that a mistake is reported where it was made. Returns a copy. */
export function checkDefaults(value: unknown, name: string): CommandDefaults {
  const { cwd, env, ...rest } = check.fields(value, name, DEFAULT_KEYS)
  checkOptions({ ...rest, cwd, env })
  // A shared confinement is known by its identity, so it cannot be copied.
  const { confine, ...data } = rest
  const copy = isConfinement(confine) ? { ...structuredClone(data), confine } : structuredClone(rest)
  return { ...copy, cwd, env: { ...(env as object) } } as CommandDefaults
}

/** A spec's own `cwd` moves the default's relative rules. Those that protect also stay where they were. */
function anchored(defaults: CommandDefaults): CommandDefaults {
  const folder = check.optional(check.path, defaults.cwd, 'cwd')
  if (!folder?.startsWith('/') || defaults.confine === undefined || isConfinement(defaults.confine))
    return defaults
  const confine: Fields = { ...defaults.confine }
  for (const key of JOINED) {
    const entries = confine[key] as string[] | undefined
    const relative = entries?.filter((entry) => !/^~?\//.test(entry)) ?? []
    if (entries)
      confine[key] = [...entries, ...relative.map((entry) => `${folder.replaceAll('*', '\\*')}/${entry}`)]
  }
  return { ...defaults, confine }
}

/** A field of the spec wins, unless it is `undefined`. Objects such as `env` and `limits` are merged. */
export function withDefaults<Spec extends CommandDefaults>(
  spec: Spec,
  ofRuntime: CommandDefaults | undefined,
): Spec {
  if (ofRuntime === undefined) return spec
  const given = Object.entries(check.record(spec, 'spec')).filter(([, value]) => value !== undefined)
  const defaults = spec.cwd === undefined ? ofRuntime : anchored(ofRuntime)
  const merged: Fields = { ...defaults, ...Object.fromEntries(given), [STARTER]: Reflect.get(spec, STARTER) }
  for (const key of MERGED_KEYS) {
    const [own, usual] = [(spec as Fields)[key], (defaults as Fields)[key]]
    if (own !== undefined) merged[key] = usual === undefined ? own : merge(key, usual, own)
  }
  return merged as Spec
}

/** Each key of `own` wins. One that is `undefined` drops the default's on purpose. */
function merge(name: string, usual: unknown, own: unknown): unknown {
  if (Array.isArray(usual)) return [...usual, ...check.texts(own, name)]
  // A shared confinement was merged with the default when it was made.
  if (isConfinement(own)) return own
  const [first, second] = [usual as Fields, check.record(own, name)]
  if (isConfinement(usual)) {
    if (Object.keys(second).length === 0) return usual
    throw check.invalid(
      `${name}: rules cannot be added to the default, which is a shared confinement that has been built already`,
    )
  }
  const merged = { ...first, ...second }
  for (const key of name === 'confine' ? JOINED : []) {
    const lists = [first[key], second[key]]
    if (lists.every(Array.isArray)) merged[key] = [...new Set(lists.flat())]
  }
  if (name === 'confine' && first.contents && second.contents)
    merged.contents = { ...first.contents, ...check.record(second.contents, 'confine.contents') }
  // What the default gives back must lift no rule of the spec, so the spec's are also judged by themselves.
  const mayLift = name === 'confine' && (first.except ?? first.contents) !== undefined
  return mayLift ? { [FIRM]: second, ...merged } : merged
}
