import { sharedByAllVersions } from '../support/thread.ts'

/** The stub of `spawnkeep/register` has a copy of this file. */
const state = sharedByAllVersions('uncontained warning', () => ({ warned: false }))

/** Says, once, that the `child_process` functions have fallen back to the runtime's own. */
export function warnUncontained(cause: string): void {
  if (state.warned) return
  state.warned = true
  process.emitWarning(
    `child_process calls are not contained here, so what they start can outlive kill(), timeouts and the host: ${cause}`,
    { type: 'SpawnkeepWarning', code: 'SPAWNKEEP_UNCONTAINED' },
  )
}

/** The causes that the warning names, when the runtime starts a child by itself. */
export const CAUSES = {
  options: 'spawnkeep does not know one of these options',
  denied: 'spawnkeep needs the permission to run every program',
  start: 'the runtime could start a program that spawnkeep could not',
}
