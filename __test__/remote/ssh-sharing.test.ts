// A runtime beside the user's own ssh configuration and sessions.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { ssh } from 'spawnkeep/remote'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { ownRuntime, scratch, write } from '../support/index.ts'
import { hasSshd, startSshd } from '../support/sshd.mjs'

describe.skipIf(!hasSshd && !process.env.CI)("the user's configuration", () => {
  let sshd
  beforeAll(async () => void (sshd = await startSshd(scratch())))
  afterAll(() => sshd.stop())

  function configure(more) {
    const dir = scratch()
    const { port, identity, options } = sshd.client
    const sharing = { ControlMaster: 'auto', ControlPath: `${dir}/master`, ...more }
    const settings = Object.entries({ Port: port, IdentityFile: identity, ...options, ...sharing })
    return { sharing, config: write(dir, 'config', settings.map((setting) => setting.join(' ')).join('\n')) }
  }

  /** Starts the user's own session, and returns a function that says whether it still works. */
  async function usersSession(config) {
    const argv = ['-F', config, '-o', 'ControlPersist=1', '127.0.0.1', 'echo up; read line; exit 7']
    const client = spawn('ssh', argv, { stdio: ['pipe', 'pipe', 'ignore'], timeout: 25_000 })
    onTestFinished(() => void client.kill())
    const exit = once(client, 'exit')
    await once(client.stdout, 'data')
    return async () => {
      client.stdin.on('error', () => {}).end('\n')
      return (await exit)[0] === 7
    }
  }

  test.for([
    ['the config file', {}],
    ['the config file', { ControlPersist: '20' }],
    ['options', {}],
  ])('a session that starts later survives dispose: set in %s, with %j', async ([where, more]) => {
    const { config, sharing } = configure(more)
    const options =
      where === 'options'
        ? { ...sshd.client, options: { ...sshd.client.options, ...sharing } }
        : { args: ['-F', config] }
    const runtime = ownRuntime({ transport: ssh('127.0.0.1', options) })
    await runtime.run({ argv: ['true'] })
    const stillWorks = await usersSession(config)
    await runtime.dispose()
    expect(await stillWorks()).toBe(true)
  })

  test('its tunnels and its local command are left out', async () => {
    const mark = `${scratch()}/ran`
    const { config } = configure({
      LocalForward: `127.0.0.1:${sshd.client.port} 127.0.0.1:${sshd.client.port}`,
      ExitOnForwardFailure: 'yes',
      PermitLocalCommand: 'yes',
      LocalCommand: `touch ${mark}`,
    })
    const runtime = ownRuntime({ transport: ssh('127.0.0.1', { args: ['-F', config] }) })
    expect((await runtime.run({ argv: ['echo', 'hi'] })).stdout).toBe('hi\n')
    expect(existsSync(mark)).toBe(false)
  })

  test('an entry that is made for a tunnel works with the options that the manual gives', async () => {
    const { config } = configure({ SessionType: 'none', StdinNull: 'yes' })
    const options = { SessionType: 'default', StdinNull: 'no', ForkAfterAuthentication: 'no' }
    const runtime = ownRuntime({ transport: ssh('127.0.0.1', { args: ['-F', config], options }) })
    expect((await runtime.run({ argv: ['echo', 'hi'] })).stdout).toBe('hi\n')
  })

  test("the user's own master is used, and survives", async () => {
    const { config, sharing } = configure()
    const stillWorks = await usersSession(config)
    // With no way to log in, the runtime can only connect through the master.
    const options = { PubkeyAuthentication: 'no' }
    const runtime = ownRuntime({ transport: ssh('127.0.0.1', { args: ['-F', config], options }) })
    await runtime.run({ argv: ['true'] })
    await runtime.dispose()
    expect([existsSync(sharing.ControlPath), await stillWorks()]).toEqual([true, true])
  })
})
