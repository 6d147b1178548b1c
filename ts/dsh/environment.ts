// The environment that deepseek-harness expects its commands to get.

import * as harness from '@deepseek-ai/dsh-subprocess'
import type { CommandSpec, Env } from '../../index.js'

/** The harness's own scrub, as patterns, so that it also applies to a far side's environment. */
const SCRUB = ['*KEY*', '*PASSWORD*', '*SECRET*', '*TOKEN*', 'DSH_*']

/**
 * The harness also sets and removes proxy variables. Those describe the host's network, so a far side
 * keeps its own.
 */
export function environment(
  env: Env,
  isRemote: boolean,
): Pick<CommandSpec, 'inheritEnv' | 'dropEnv' | 'env'> {
  if (isRemote) return { inheritEnv: 'all', dropEnv: SCRUB, env }
  const wanted = harness.scrubbedParentEnv()
  const changed = Object.entries(wanted).filter(([name, value]) => process.env[name] !== value)
  // A pattern ignores case, and the harness may remove `http_proxy` while it keeps `HTTP_PROXY`.
  const removed = Object.keys(process.env).filter((name) => !(name in wanted) && /_proxy$/i.test(name))
  const overlay = Object.fromEntries([...changed, ...removed.map((name) => [name, undefined])]) as Env
  return { inheritEnv: 'all', dropEnv: SCRUB, env: { ...overlay, ...env } }
}
