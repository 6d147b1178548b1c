// Whether a confinement holds here, and why each kind that is missing cannot be had.

import { existsSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import type { Capabilities, Confine } from '../../index.js'
import { messageOf } from '../core.ts'
import { ensure, ok, type Check, type Context } from './check.ts'

/** One thing that `confine` can do. */
interface Feature {
  name: string
  isOffered: (capabilities: Capabilities) => boolean
  /** A policy that needs it, and that lets nothing be written in `folder`. */
  policy: (folder: string) => Confine
}

/** Each is tried. If it is offered it must hold, and if not, it must fail the start. */
const FEATURES: readonly Feature[] = [
  { name: 'write', isOffered: ({ canConfine }) => canConfine, policy: () => ({ write: [] }) },
  {
    name: 'network',
    isOffered: ({ canConfine }) => canConfine,
    policy: () => ({ write: [], network: 'deny' }),
  },
]

export const confinement: Check = {
  name: 'a confinement',
  async run(context) {
    const refusals = await Promise.all(FEATURES.map((feature) => attempt(feature, context)))
    const names = (areMissing: boolean): string =>
      FEATURES.flatMap(({ name }, index) =>
        (refusals[index] !== undefined) === areMissing ? name : [],
      ).join(', ')
    const [working, missing] = [names(false), names(true)]
    const holds = `a confined command could not write a file (tried with: ${working})`
    if (!missing) return ok(holds)
    const reasons = [...new Set(refusals.filter(Boolean))].join('; ')
    return {
      status: working ? 'limited' : 'missing',
      detail: working ? `${holds}; ${missing} cannot be enforced: ${reasons}` : reasons,
      advice:
        process.platform === 'linux'
          ? 'A spec that asks for it fails with UNSUPPORTED. The manual lists what the kernel must have and allow.'
          : 'Only Linux can confine. Run such commands in a container, through a remote runtime.',
    }
  },
}

/** Resolves with the reason why the start was refused, or with nothing if the confinement held. */
async function attempt({ name, isOffered, policy }: Feature, context: Context): Promise<string | undefined> {
  const { runtime, capabilities, actor, signal } = context
  const folder = join(context.folder, name)
  const file = join(folder, 'escaped')
  mkdirSync(folder)
  let result
  try {
    result = await runtime.run({ argv: actor('write', file), confine: policy(folder), signal })
  } catch (error) {
    if (isOffered(capabilities) || (error as { code?: unknown }).code !== 'UNSUPPORTED') throw error
    return messageOf(error)
  }
  ensure(isOffered(capabilities), `${name} is not offered here, and yet a command that asked for it ran`)
  ensure(
    result.stdout === 'ran\n',
    `a command that was confined with ${name} could not run. ${result.stderr}`,
  )
  ensure(!existsSync(file), `a command that was confined with ${name} wrote a file`)
  return undefined
}
