// A confinement that several commands share.

import { randomUUID } from 'node:crypto'
import type { Confinement } from '../../index.js'
import type { Command } from '../command/command.ts'
import { async, check, confine, fromFailure } from '../core.ts'
import type { Session } from '../session.ts'

/** Relative paths start from `cwd`, which a private `/tmp` does not hide. Without it they start from the engine's directory. */
export async function createConfinement(
  session: Session,
  given: unknown,
  cwd?: string,
): Promise<Confinement> {
  if (confine.isConfinement(given))
    throw check.invalid('createConfinement takes rules, and this is a confinement already')
  const rules = confine.checkConfine(given, 'confine') ?? {}
  const key = randomUUID()
  const commands = new Set<Command>()
  const close = async (): Promise<void> => {
    // A session that has ended has taken its confinements with it.
    if (session.usable) await session.query({ type: 'closeConfinement', key }).catch(async.noop)
  }
  const answer = await session.query({ type: 'shareConfinement', key, confine: rules, cwd })
  if (answer.type === 'refused') {
    await close()
    throw fromFailure(answer.failure)
  }

  const end = async (): Promise<void> => {
    confine.confinedCommands.delete(key)
    const living = [...commands]
    for (const command of living) command.terminate()
    await async.allFinished(living.map((command) => command.waitForExit())).finally(close)
  }
  let disposal: Promise<void> | undefined
  const dispose = (): Promise<void> => (disposal ??= end())
  // `dispose` is an own key, so that a copy of this object is refused and is not taken for empty rules.
  const confinement = Object.freeze({ dispose, [Symbol.asyncDispose]: dispose })
  confine.confinements.set(confinement, { key, given: { ...(given as object) } })
  confine.confinedCommands.set(key, commands)
  return confinement
}
