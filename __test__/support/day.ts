// A piece of an ordinary day's work, which must go the same way confined and unconfined.

import { expect } from 'vitest'

/**
 * `setUp` is what the user has done in a new folder, and `cwd` is the workspace in that. Each of `calls` must
 * succeed, and together they must print `prints`. `afterwards` is what the user must still be able to do.
 */
export async function expectSameWork(
  user,
  { setUp, cwd = '.', options, profile, calls, prints, afterwards = '' },
) {
  for (const isConfined of [true, false]) {
    const root = `${await user.project(setUp)}/${cwd}`
    const confine = isConfined ? await user.runtime.workspacePolicy(root, options) : undefined
    const session = await user.runtime.createShellSession({ cwd: root, confine, profile, timeoutMs: 120_000 })
    let printed = ''
    try {
      for (const call of calls) {
        const { stdout, stderr, exitCode } = await session.run(`set -e; ${call}`)
        expect(exitCode, `${isConfined ? 'confined' : 'unconfined'}: ${call}\n${stdout}${stderr}`).toBe(0)
        printed += stdout
      }
    } finally {
      await session.dispose()
    }
    expect({ isConfined, printed }).toEqual({ isConfined, printed: prints })
    await user.outside(afterwards, root)
  }
}
