import { ssh } from 'spawnkeep/remote'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { bash, emptied, failureOf, ownRuntime, scratch, sleepersIn, startHost } from '../support/index.ts'
import { hasSshd, startSshd } from '../support/sshd.mjs'

// CI never skips these: there, a missing sshd is a failure.
describe.skipIf(!hasSshd && !process.env.CI)('over ssh', () => {
  let sshd
  beforeAll(async () => void (sshd = await startSshd(scratch())))
  afterAll(() => sshd.stop())

  test("a refused login quotes ssh's stderr", async () => {
    const runtime = ownRuntime({ transport: ssh('127.0.0.1', { ...sshd.client, user: 'no-such-user' }) })
    expect(await failureOf(runtime.run({ argv: ['true'] }))).toMatchObject({
      code: 'TRANSPORT_LOST',
      message: expect.stringMatching(/^cannot connect to ssh 127\.0\.0\.1: .*code 255.*Permission denied/),
    })
  })

  test('a killed host leaves nothing on the far side', async () => {
    const cwd = scratch()
    const host = startHost(`
      import { ssh } from 'spawnkeep/remote'
      const transport = ssh('127.0.0.1', ${JSON.stringify(sshd.client)})
      sk.createRuntime({ transport }).spawn(${JSON.stringify({ argv: bash("trap '' TERM; setsid sleep 40 & sleep 40"), cwd, graceMs: 50 })})`)
    await sleepersIn(cwd, 2)
    host.child.kill('SIGKILL')
    await emptied(cwd)
  })
})
