// A policy gives back nothing that its runtime's defaults protect.

import { expect, onTestFinished, test } from 'vitest'
import { describePolicy, livedIn } from '../support/home.ts'

describePolicy("workspacePolicy beside a runtime's default rules", () => {
  test('what those hide stays hidden, and what they keep read-only stays so', async () => {
    const files = {
      '.nvm/a': 'DUMMY',
      '.m2/repository/a': 'DUMMY',
      '.npmrc': 'fund=DUMMY',
      '.pyenv/a': 'shown',
    }
    const confine = { hide: ['~/.nvm', '~/.m*', '~/.npmrc'], readOnly: ['~/src'] }
    const user = livedIn({ files, defaults: { confine } })
    onTestFinished(user.close)
    const script = 'cat ~/.nvm/a ~/.m2/repository/a ~/.npmrc ~/.pyenv/a file; touch new || echo refused'
    const { stdout } = await user.inside(script, await user.project('echo " read" >file'))
    expect(stdout).toBe('shown read\nrefused\n')
  })
})
