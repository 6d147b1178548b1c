// Reads the user's start-up files once, and keeps what they have defined.

import type { CommandHandle } from '../../handle/handle.ts'
import { codedError } from '../../protocol/errors.ts'
import { call, quoteErrors, type Setup } from './call.ts'
import { afterCall, without, type Snapshot, type State } from './state.ts'

const DEFAULT_TIMEOUT_MS = 10_000

/** It is set after the last file, so it shows that none of them has left the shell. */
const FINISHED = 'SPAWNKEEP_PROFILE_READ'

/** `plain` is a shell that has read no file. */
export async function readProfile(
  setup: Setup,
  state: State,
  plain: Snapshot,
  onTree: (tree: CommandHandle) => void,
): Promise<State> {
  const { dialect, shell, onWindows, defaults } = setup
  const isPath = (name: string): boolean => (onWindows ? name.toUpperCase() : name) === 'PATH'
  const env = Object.entries({ ...defaults.env, [FINISHED]: '1' })
  const rest = env.map(([name, value]) => dialect.assign(isPath(name) ? 'PATH' : name, value, isPath(name)))
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = defaults
  // An interactive shell ignores TERM.
  const options = { timeoutMs, idleTimeoutMs: timeoutMs, graceMs: 100, mergeStderr: true }
  const { report, result } = await call(setup, state, dialect.profile(rest.join('\n')), options, onTree, true)

  const { before, after } = report
  if (result.timedOut) {
    const message = `the start-up files of ${shell.path} did not finish within ${timeoutMs} ms`
    throw Object.assign(codedError('ETIMEDOUT', message + quoteErrors(result)), { result })
  }
  if (!before || !after?.variables.has(FINISHED)) {
    const message = `the start-up files of ${shell.path} did not finish: one of them exits, or replaces the shell with another program`
    throw Object.assign(codedError('COMMAND_FAILED', message + quoteErrors(result)), { result })
  }
  const read = afterCall(state, { before: dialect.readsProfileItself ? plain : before, after })
  return { ...without(read, (name) => name === FINISHED), cwd: state.cwd }
}
