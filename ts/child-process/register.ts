// Contains `node:child_process` itself. Under NODE_OPTIONS every Node process runs this, and most start
// no child. So it puts stubs in place, and imports nothing of the core.

import node from 'node:child_process'
import { syncBuiltinESMExports } from 'node:module'
import type { Restriction } from '../spec/options.ts'
import type { Container } from './container.ts'
import { hooks, installNodeHooks, originalOf } from './hooks.ts'
import { isNode } from './recognise.ts'
import { warnUncontained } from './warning.ts'

export type Callable = (...args: never[]) => unknown

/** This is `util.promisify.custom`. Importing `node:util` for it would run all of that module's lazy getters. */
const PROMISIFIED = Symbol.for('nodejs.util.promisify.custom')

export const NAMES = ['spawn', 'exec', 'execFile', 'fork', 'spawnSync', 'execSync', 'execFileSync'] as const

/** A call that has one of these is never left to the runtime. The table itself is in the core, and its type checks this copy. */
const RESTRICTIONS: Record<Restriction, true> = {
  user: true,
  nice: true,
  oomScoreAdj: true,
  limits: true,
  treeLimits: true,
  confine: true,
  cgroup: true,
}

/** What the stubs need of the core. */
export interface Containment {
  /** Contains a call that has not come through one of the functions. */
  readonly plainContainer: Container
  /** Calls `original`, the runtime's function of that name or its promisified form, and contains what it starts. */
  call(name: (typeof NAMES)[number], original: Callable, self: unknown, args: unknown[]): unknown
}

/** Gives `wrapper` the name, the length and the promisified form of the function that it stands in for. */
export function standIn<F extends Callable>(given: F, wrap: (original: Callable) => Callable): F {
  const original = originalOf(given)
  const wrapper = wrap(original)
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } })
  const custom = (original as { [PROMISIFIED]?: Callable })[PROMISIFIED]
  if (custom && custom !== original)
    Object.defineProperty(wrapper, PROMISIFIED, { value: standIn(custom, wrap) })
  hooks.originals.set(wrapper, original)
  return wrapper as F
}

/** Applies to all code in this thread. The last copy to register takes over. `load` is called at the first child. */
export function registerLazily(load: () => Containment): void {
  let loaded: Containment | undefined
  // The package can be removed under a running process, as `npm ci` does.
  const containment = (isNeeded = false): Containment | undefined => {
    try {
      return (loaded ??= load())
    } catch (cause) {
      const message = `spawnkeep cannot be loaded any more: ${(cause as Error).message}`
      if (isNeeded) throw Object.assign(new Error(message, { cause }), { code: 'UNSUPPORTED' })
      return void warnUncontained(message)
    }
  }
  if (isNode) installNodeHooks(node.ChildProcess)
  hooks.registered = isNode
    ? {
        containChild: (child) => containment()?.plainContainer.containChild(child),
        runSync: (options) => containment()?.plainContainer.runSync(options),
      }
    : load().plainContainer
  // The hooks alone would contain everything. The functions add the options that Node does not hand down.
  for (const name of NAMES) {
    const stub = (original: Callable): Callable =>
      function (this: unknown, ...args: unknown[]) {
        const core = loaded ?? containment(args.some(restricts))
        return core ? core.call(name, original, this, args) : Reflect.apply(original, this, args)
      }
    Reflect.set(node, name, standIn(node[name], stub))
  }
  syncBuiltinESMExports()
}

function restricts(options: unknown): boolean {
  return Object.keys(RESTRICTIONS).some(
    (key) => (options as Record<string, unknown> | undefined)?.[key] !== undefined,
  )
}
