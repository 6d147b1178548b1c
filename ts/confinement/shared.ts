// A confinement that several commands share.

import { randomUUID } from 'node:crypto'
import type { CommandDefaults, Confinement } from '../../index.js'
import type { Command } from '../command/command.ts'
import type { EngineClient } from '../engine/client.ts'
import { codedError } from '../protocol/errors.ts'
import * as check from '../spec/check.ts'
import { checkConfine, checkDomains, confinedCommands, confinements, isConfinement } from '../spec/confine.ts'
import { allFinished, noop } from '../support/async.ts'

/**
 * Relative paths start from `cwd`, which a private `/tmp` does not hide. Without it they start from the engine's directory.
 * The last argument has the defaults of the commands that will share it. Their `user` and `HOME` say what `~/` is, and their
 * memory limit bounds a private `/tmp`.
 */
export async function createConfinement(
  client: EngineClient,
  given: unknown,
  cwd?: string,
  { treeLimits, user, env }: CommandDefaults = {},
): Promise<Confinement> {
  if (isConfinement(given))
    throw check.invalid('createConfinement takes rules, and this is a confinement already')
  const rules = checkConfine(given, 'confine') ?? {}
  const key = randomUUID()
  const commands = new Set<Command>()
  const close = async (): Promise<void> => {
    // A client that has ended has taken its confinements with it.
    if (client.usable) await client.query({ type: 'closeConfinement', key }, 'nothing').catch(noop)
  }
  const occupant = { cwd, user: user?.toString(), home: env?.HOME, tmpBytes: treeLimits?.memoryBytes }
  try {
    await client.query({ type: 'shareConfinement', key, confine: rules, occupant }, 'nothing')
  } catch (error) {
    await close()
    throw error
  }

  const end = async (): Promise<void> => {
    confinedCommands.delete(key)
    const living = [...commands]
    for (const command of living) command.terminate()
    await allFinished(living.map((command) => command.waitForExit())).finally(close)
  }
  let disposal: Promise<void> | undefined
  const dispose = (): Promise<void> => (disposal ??= end())
  const setDomains = async (list: readonly string[]): Promise<void> => {
    const domains = checkDomains(list, 'domains')
    if (disposal || !client.usable)
      throw codedError(
        'DISPOSED',
        'setDomains: the confinement has been disposed of, or has ended with its runtime',
      )
    if (!('privateNetwork' in rules && rules.privateNetwork?.domains))
      throw check.invalid(
        'setDomains needs a confinement whose rules had network.domains, even an empty list',
      )
    await client.query({ type: 'setDomains', key, domains }, 'nothing')
  }
  // `dispose` is an own key, so that a copy of this object is refused and is not taken for empty rules.
  const confinement = Object.freeze({ dispose, setDomains, [Symbol.asyncDispose]: dispose })
  confinements.set(confinement, { key, given: { ...(given as object) } })
  confinedCommands.set(key, commands)
  return confinement
}
