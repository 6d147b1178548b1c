// A session beside the shell that it imitates: both get the same random calls, and must answer alike.

import fc from 'fast-check'
import { capabilities } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import { ownRuntime } from '../support/index.ts'
import { fullShells, remoteRuntime } from '../support/sessions.ts'
import { ENV, makeFolder, randomCalls, showState, startLongShell } from './long-shell.ts'

const { canConfine } = await capabilities()
const { SPAWNKEEP_TEST_RUNS, SPAWNKEEP_TEST_SEED = 31 } = process.env

const PLACES = [
  { where: 'here', share: 1, start: ownRuntime },
  { where: 'on a far side', share: 0.25, start: remoteRuntime },
  ...(canConfine ? [{ where: 'confined', share: 0.25, start: ownRuntime, isConfined: true }] : []),
]

/** A shell's own messages begin with its name and a line number, so only the fact of one is compared. */
function answerOf({ stdout, stderr, exitCode, stateLost }, root) {
  const isOwn = (line) => /^(\/bin\/bash|zsh|\(eval\)|environment|main|\w+):(?<!^E:)/.test(line)
  const lines = stdout.replaceAll(root, 'ROOT').split('\n')
  const errors = stderr.split('\n').filter((line) => line && !/Killed/.test(line))
  return {
    stdout: lines.filter((line) => !isOwn(line)),
    stderr: errors.map((line) => (line.startsWith('E:') ? line : 'a message')),
    exitCode,
    stateLost,
  }
}

/** Declares the tests. `runs` is the number of histories for a local session. */
export const compareSessions = (runs) =>
  describe.for(fullShells)('$path', (shell) => {
    test.for(PLACES)(
      'a session answers as one long-lived shell does: $where',
      { timeout: 600_000 },
      async (place) => {
        const runtime = place.start()
        const show = showState(shell.kind)
        const property = fc.asyncProperty(randomCalls(shell.kind), async (calls) => {
          const [root, longRoot] = [makeFolder(), makeFolder()]
          const confine = place.isConfined ? { write: [root], tmp: 'private', network: 'deny' } : undefined
          const env = { ...ENV, ROOT: root }
          await using session = await runtime.createShellSession({
            shell,
            cwd: root,
            env,
            inheritEnv: 'none',
            confine,
          })
          const long = startLongShell(shell, longRoot)
          try {
            for (const { script, forLongShell = script, remember } of [...calls, { script: show }]) {
              const [ours, theirs] = await Promise.all([
                remember ? runtime.run(session.command(script, { remember })) : session.run(script),
                long.run(forLongShell),
              ])
              expect(answerOf(ours, root), script).toEqual(answerOf(theirs, longRoot))
            }
          } finally {
            long.end()
          }
        })
        const seed = Number(SPAWNKEEP_TEST_SEED) + PLACES.indexOf(place)
        await fc.assert(property, {
          seed,
          numRuns: Math.ceil(Number(SPAWNKEEP_TEST_RUNS ?? runs) * place.share),
        })
      },
    )
  })
