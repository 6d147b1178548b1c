import { subscribe } from 'node:diagnostics_channel'
import { spawn } from 'spawnkeep'
import { expect, onTestFinished, test, vi } from 'vitest'
import { bash, scratch, sleepersIn, startHost } from '../support/index.ts'

test('start, escalation, exit and proof are published, without the environment or stdin', async () => {
  const events = []
  for (const name of ['start', 'exit', 'escalation', 'proof'])
    subscribe(`spawnkeep:${name}`, (message) => events.push({ name, ...message }))
  const [cwd, argv] = [scratch(), bash("trap '' TERM; sleep 20")]
  const handle = spawn({
    argv,
    cwd,
    tag: 'traced',
    graceMs: 1,
    inheritEnv: 'all',
    env: { A: 'hunter2' },
    stdio: { stdin: { data: 'hunter2' } },
  })
  await sleepersIn(cwd, 1)
  await handle[Symbol.asyncDispose]()
  const subject = { id: events[0].id, pid: handle.pid, argv, tag: 'traced', transport: undefined }
  expect(events).toEqual([
    { name: 'start', ...subject },
    { name: 'escalation', ...subject },
    { name: 'exit', ...subject, exitCode: null, signal: 'SIGKILL', timedOut: false },
    { name: 'proof', ...subject },
  ])
})

test('the start lists the names that were dropped from the environment, without their values', async () => {
  for (const name of ['MAX_TOKENS', 'KEYCLOAK_URL', 'OTHER_SECRET']) vi.stubEnv(name, 'hunter2')
  onTestFinished(() => vi.unstubAllEnvs())
  const starts = []
  subscribe('spawnkeep:start', (message) => starts.push(message))
  await spawn({ argv: ['true'], keepEnv: ['KEYCLOAK_*'], env: { OTHER_SECRET: 'mine' } }).done
  expect(starts[0].droppedEnv).toContain('MAX_TOKENS')
  expect(JSON.stringify(starts)).not.toMatch(/KEYCLOAK_URL|OTHER_SECRET|hunter2/)
})

test('NODE_DEBUG=spawnkeep prints them, and nothing is printed without it', async () => {
  const script = "await sk.run({ argv: ['cat'], env: { A: 'hunter2' }, input: 'hunter2' })"
  const { stderr } = await startHost(script, { env: { NODE_DEBUG: 'spawnkeep' } }).ended
  expect(stderr).toMatch(
    /^SPAWNKEEP \d+: start .*"cat".*\nSPAWNKEEP \d+: exit .*\nSPAWNKEEP \d+: proof .*\n$/,
  )
  expect(stderr).not.toContain('hunter2')
  expect((await startHost(script).ended).stderr).toBe('')
})
