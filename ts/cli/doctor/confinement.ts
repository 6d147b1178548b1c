// Whether a confinement holds here, and why each kind that is missing cannot be had.

import { existsSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import type { Capabilities, Confine } from '../../../index.js'
import { messageOf } from '../../protocol/errors.ts'
import { ensure, ok, type Check, type Context } from './check.ts'

type Key = keyof Capabilities['confine']

/** For each key, rules that need it and let nothing be written in `folder`. An offered key must hold, and any other must fail the start. */
const POLICIES: Record<Key, (folder: string, program: string[]) => Confine> = {
  write: () => ({ write: [] }),
  read: () => ({ read: ['/'], write: [] }),
  readOnly: (folder) => ({ readOnly: [folder] }),
  hide: (folder) => ({ hide: [folder] }),
  except: (folder) => ({ readOnly: [folder], except: [join(folder, 'other')] }),
  overlay: (folder) => ({ overlay: [folder] }),
  contents: (folder) => ({ hide: [folder], contents: { [join(folder, 'text')]: '' } }),
  // Node and this package may themselves be under /tmp, so they are named.
  tmp: (_, program) => ({ tmp: 'private', write: [], read: ['/', ...program] }),
  network: () => ({ write: [], network: 'deny' }),
  privateNetwork: () => ({ write: [], network: {} }),
  sockets: () => ({ write: [], sockets: 'own' }),
  signals: () => ({ write: [], signals: 'own' }),
}

const KEYS = Object.keys(POLICIES) as Key[]

export const confinement: Check = {
  name: 'a confinement',
  async run(context) {
    const refusals = await Promise.all(KEYS.map((key) => attempt(key, context)))
    const names = (areMissing: boolean): string =>
      KEYS.flatMap((name, index) => ((refusals[index] !== undefined) === areMissing ? name : [])).join(', ')
    const [working, missing] = [names(false), names(true).replace('tmp', "tmp: 'private'")]
    const tier = context.capabilities.confinement
    const holds = `on the ${tier} tier, a confined command could not write a file (tried with: ${working})`
    if (!missing) return ok(holds)
    // Several keys may need the same thing, and each message begins with its own key.
    const needs = refusals.flatMap(
      (message) => message?.replace(/^confine\.\w+: .*?needs /, 'it needs ') ?? [],
    )
    const reasons = [...new Set(needs)].join('; ')
    return {
      status: working ? 'limited' : 'missing',
      detail: working ? `${holds}; ${missing} cannot be enforced: ${reasons}` : reasons,
      advice:
        process.platform === 'linux'
          ? `${tier === 'broker' ? 'workspacePolicy needs none of these. ' : ''}A spec that asks for one fails with UNSUPPORTED. The manual lists what the kernel must have and allow.`
          : 'Only Linux can confine. Run such commands in a container, through a remote runtime.',
    }
  },
}

/** Resolves with the reason why the start was refused, or with nothing if the confinement held. */
async function attempt(name: Key, context: Context): Promise<string | undefined> {
  const { runtime, capabilities, actor, signal } = context
  const folder = join(context.folder, name)
  const file = join(folder, 'escaped')
  const [argv, isOffered] = [actor('write', file), capabilities.confine[name]]
  const confine = POLICIES[name](folder, [process.execPath, join(__dirname, '..')])
  // Where `write` is missing, the other keys are only started.
  if (name !== 'write' && !capabilities.confine.write) delete confine.write
  mkdirSync(folder)
  let result
  try {
    // A preload, such as Yarn's, may be out of the confinement's sight.
    result = await runtime.run({ argv, cwd: '/', env: { NODE_OPTIONS: undefined }, confine, signal })
  } catch (error) {
    if (isOffered || (error as { code?: unknown }).code !== 'UNSUPPORTED') throw error
    return messageOf(error)
  }
  ensure(isOffered, `${name} is not offered here, and yet a command that asked for it ran`)
  ensure(
    result.stdout === 'ran\n',
    `a command that was confined with ${name} could not run. ${result.stderr}`,
  )
  ensure(
    !existsSync(file) || !capabilities.confine.write,
    `a command that was confined with ${name} wrote a file`,
  )
  return undefined
}
