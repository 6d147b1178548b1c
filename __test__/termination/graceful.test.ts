// A process is asked to stop once, whoever asks first.

import { existsSync, readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import {
  descendants,
  emptied,
  eventually,
  ownRuntime,
  reapAfterTest,
  scratch,
  seen,
  startHost,
  write,
} from '../support/index.ts'

/** A server that notes each request to stop in the file `log`, and takes a while to clean up after the first. */
const SERVER = `
  const log = (word) => require('fs').appendFileSync('log', word + ' ')
  let cleanup
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGUSR2'])
    process.on(signal, () => (log(signal), (cleanup ??= setTimeout(() => (log('flushed'), process.exit()), 500))))
  setTimeout(process.exit, 40_000)
  console.log('up')`

function project() {
  const cwd = scratch()
  reapAfterTest(cwd)
  write(cwd, 'server.cjs', SERVER)
  const log = async () => (await emptied(cwd), readFileSync(`${cwd}/log`, 'utf8').trim())
  return { cwd, log }
}

/** A host that runs the server under a shell, as npm and its kind do. `script` says how it ends. */
async function supervise(script) {
  const { cwd, log } = project()
  const host = startHost(
    `const child = sk.spawn('sh', ['-c', '"$0" server.cjs; :', process.execPath], { cwd: '${cwd}', stdio: 'inherit' })
    ${script}`,
    { detached: true, env: { SPAWNKEEP_GRACE_MS: '20000' } },
  )
  await host.line()
  return { pid: host.child.pid, log }
}

const SUPERVISORS = {
  'dies of the signal': '',
  'exits at the signal':
    "for (const name of ['SIGTERM', 'SIGINT', 'SIGUSR2']) process.on(name, () => process.exit())",
  'passes the signal on to its shell':
    "for (const name of ['SIGTERM', 'SIGINT', 'SIGUSR2']) process.on(name, () => child.kill(name))",
}

describe.for(Object.entries(SUPERVISORS))('under a host that %s', ([, script]) => {
  test.for(['SIGTERM', 'SIGINT'])("%s to the host's group", async (signal) => {
    const { pid, log } = await supervise(script)
    process.kill(-pid, signal)
    expect(await log()).toBe(`${signal} flushed`)
  })

  test.for(['SIGTERM', 'SIGUSR2'])(
    '%s to each process of the tree, as tree-kill sends it',
    async (signal) => {
      const { pid, log } = await supervise(script)
      for (const member of [...descendants(pid), { pid }]) process.kill(member.pid, signal)
      expect(await log()).toBe(`${signal} flushed`)
    },
  )

  test('TERM to the host alone still reaches the server', async () => {
    const { pid, log } = await supervise(script)
    process.kill(pid, 'SIGTERM')
    expect(await log()).toBe('SIGTERM flushed')
  })
})

test('a host that signals its own tree by pid, as nodemon does, and exits with its shell', async () => {
  const { pid, log } = await supervise("child.on('exit', () => process.exit())")
  const members = descendants(pid).filter(({ name }) => !name.startsWith('spawnkeep-'))
  for (const member of members.toReversed()) process.kill(member.pid, 'SIGTERM')
  expect(await log()).toBe('SIGTERM flushed')
})

test.for([
  ['kill, then exit', 'child.kill(), process.exit()'],
  ['kill, then terminate', 'child.kill(), setTimeout(() => child.terminate(), 50)'],
])('%s', async ([, ending]) => {
  const { cwd, log } = project()
  startHost(`const child = sk.spawn(process.execPath, ['server.cjs'], { cwd: '${cwd}', graceMs: 20_000 })
    child.stdout.once('data', () => (${ending}))`)
  await eventually(() => expect(existsSync(`${cwd}/log`)).toBe(true))
  expect(await log()).toBe('SIGTERM flushed')
})

test.for([
  ['the drop-in', "sk.spawn(process.execPath, ['server.cjs'], { stdio: 'inherit' })"],
  ['spawn(spec)', "sk.spawn({ argv: [process.execPath, 'server.cjs'], stdio: { stdout: 'inherit' } })"],
])('a host inside a terminated tree adds no TERM of its own: %s', async ([, start]) => {
  const { cwd, log } = project()
  const handle = ownRuntime().spawn({
    argv: [process.execPath, write(cwd, 'inner.mjs', `import sk from 'spawnkeep'; ${start}`)],
    cwd,
    graceMs: 20_000,
    env: { SPAWNKEEP_GRACE_MS: '20000' },
    stdio: { stdout: { maxBytes: 99 } },
  })
  await seen(handle.collected.stdout, 'up')
  handle.terminate()
  expect(await log()).toBe('SIGTERM flushed')
})

test('a process that outlives a Ctrl-C still gets its TERM when the host has died', async () => {
  const cwd = scratch()
  const script =
    "trap : INT; trap ': >termed; exit' TERM; echo up; while [ $SECONDS -lt 40 ]; do sleep .01; done"
  const host = startHost(
    `sk.spawn('bash', ['-c', ${JSON.stringify(script)}], { cwd: '${cwd}', stdio: 'inherit', graceMs: 1000 })`,
    { detached: true },
  )
  await host.line()
  process.kill(-host.child.pid, 'SIGINT')
  await emptied(cwd)
  expect(existsSync(`${cwd}/termed`)).toBe(true)
})

test("a command's own signal to its parent does not stand in for its TERM", async () => {
  const handle = ownRuntime().spawn({
    argv: ['bash', '-c', 'kill $PPID; echo up; exec sleep 40'],
    graceMs: 600_000,
    stdio: { stdout: { maxBytes: 9 } },
  })
  await seen(handle.collected.stdout, 'up')
  handle.terminate()
  expect((await handle.done).signal).toBe('SIGTERM')
})

describe('TERM is not withheld', () => {
  const stdio = { stdout: { maxBytes: 99 } }

  test('because of one that was sent more than a grace ago', async () => {
    const script =
      'trap \'trap "exit 7" TERM; sleep .7; echo later\' TERM; echo up; while ((SECONDS < 25)); do sleep .02; done'
    const server = ownRuntime().spawn({ argv: ['bash', '-c', script], graceMs: 600, stdio })
    await seen(server.collected.stdout, 'up')
    server.kill('SIGTERM')
    await seen(server.collected.stdout, 'later')
    server.terminate()
    expect(await server.done).toEqual({ exitCode: 7, signal: null })
  })

  test('because a member that has since gone signalled its keeper', async () => {
    const runtime = ownRuntime()
    for (let round = 0; round < 40; round++) {
      const argv = ['bash', '-c', '(kill $PPID); echo up; exec sleep 25']
      const shell = runtime.spawn({ argv, graceMs: 5000, stdio })
      await seen(shell.collected.stdout, 'up')
      shell.terminate()
      expect((await shell.done).signal).toBe('SIGTERM')
    }
  })
})
