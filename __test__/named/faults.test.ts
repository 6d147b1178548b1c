// Named trees when something dies, is damaged or is hostile. The result is the truth or a clear error.

import { once } from 'node:events'
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { connect } from 'node:net'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { attach, capabilities, listNamed, run, spawn, workspacePolicy } from 'spawnkeep'
import { viaCommand } from 'spawnkeep/remote'
import { expect, onTestFinished, test } from 'vitest'
import {
  bash,
  emptied,
  eventually,
  failureOf,
  inHost,
  isAlive,
  isRoot,
  livingIn,
  ownRuntime,
  reapAfterTest,
  repository,
  scratch,
  sleepersIn,
  startHost,
  stat,
} from '../support/index.ts'
import { folder, newName, recordOf } from '../support/named.ts'

const quiet = { stdout: 'ignore', stderr: 'ignore' }
const far = (env) => ownRuntime({ transport: viaCommand(['sh'], { env: { XDG_CACHE_HOME: cache, ...env } }) })
const cache = scratch()
const headerOf = (name) => JSON.parse(readFileSync(recordOf(name), 'utf8').split('\n')[0])
const socketOf = (name) => recordOf(name).replace(/jsonl$/, headerOf(name).id)
const sample = (file) => readFileSync(`${repository}crates/named/samples/v1/${file}`, 'utf8')
const daysAgo = (path, days) => utimesSync(path, new Date(), new Date(Date.now() - days * 86_400_000))

/** A released tree whose processes ignore TERM. */
async function stubborn(runtime = ownRuntime(), more = {}) {
  const [name, cwd] = [newName(), scratch()]
  reapAfterTest(cwd)
  const argv = bash("trap '' TERM; sleep 40 & sleep 40")
  const handle = runtime.spawn({ name, argv, cwd, graceMs: 200, stdio: quiet, ...more })
  const pid = await handle.started
  await Promise.all([handle.release(), sleepersIn(cwd, 2)])
  return { name, cwd, pid, keeper: stat(pid).ppid }
}

test.for(['subreaper', 'process-group'])(
  'a tree is found through another link, on the tier %s',
  async (tier) => {
    const first = far({ SPAWNKEEP_CONTAINMENT: tier })
    const { name, cwd, pid } = await stubborn(first)
    await first.dispose()

    // The far side's server is killed while it is attached, and a second link is closed in good order.
    const [cut, closed] = [far(), far()]
    const [lost] = await Promise.all([cut.attach(name), closed.attach(name).then((tree) => tree.processes())])
    await lost.processes()
    const helper = cut.spawn({ argv: ['sleep', '40'] })
    process.kill(stat(stat(stat(await helper.started).ppid).ppid).ppid, 'SIGKILL')
    expect((await failureOf(lost.exited)).code).toBe('TRANSPORT_LOST')
    await closed.dispose()

    const tree = await cut.attach(name)
    expect(await cut.listNamed()).toContainEqual(expect.objectContaining({ name, pid, alive: true }))
    expect((await tree.processes()).length).toBe(livingIn(cwd).length)
    expect(await tree.waitForExit(AbortSignal.timeout(300))).toBe(false)
    const began = performance.now()
    tree.terminate()
    expect([await tree.waitForExit(), livingIn(cwd), await tree.exited]).toEqual([
      true,
      [],
      { exitCode: null, signal: 'SIGKILL' },
    ])
    expect(performance.now() - began).toBeGreaterThan(190)
  },
)

test('of many hosts that race for each name, one wins', async () => {
  const names = Array.from({ length: 10 }, newName)
  const script = `console.log('ready'); await new Promise((go) => process.stdin.once('data', go))
    const starts = ${JSON.stringify(names)}.map((name) => sk.spawn({ name, argv: ['sleep', '40'] }).started)
    console.log(JSON.stringify(await Promise.all(starts.map((start) => start.then(() => 'won', ({ code }) => code)))))`
  const hosts = Array.from({ length: 4 }, () => startHost(script))
  await Promise.all(hosts.map((host) => host.line()))
  for (const host of hosts) host.child.stdin.write('go\n')
  const results = await Promise.all(hosts.map(async (host) => JSON.parse(await host.line())))
  for (const index of names.keys())
    expect(results.map((result) => result[index]).toSorted()).toEqual([
      'NAME_TAKEN',
      'NAME_TAKEN',
      'NAME_TAKEN',
      'won',
    ])
})

test('a host that is killed at any step of its start leaves the name free', async () => {
  const [name, cwd] = [newName(), scratch()]
  const hosts = [0, 0.2, 0.5, 1, 2, 4].map((ms, index) =>
    startHost(`await sk.run({ argv: ['true'] })
      sk.spawn({ name: '${name} ${index}', argv: ['sleep', '40'], cwd: '${cwd}' })
      for (const end = performance.now() + ${ms}; performance.now() < end;);
      process.kill(process.pid, 'SIGKILL')`),
  )
  await Promise.all(hosts.map(({ ended }) => ended))
  for (const index of hosts.keys()) {
    expect((await (await attach(`${name} ${index}`))?.waitForExit()) ?? true).toBe(true)
    await eventually(() => spawn({ name: `${name} ${index}`, argv: ['true'] }).done)
  }
  expect(livingIn(cwd)).toEqual([])
})

test('a termination goes on if the process that asked for it is killed', async () => {
  const { name, cwd } = await stubborn()
  await startHost(`(await sk.attach('${name}')).terminate(); process.kill(process.pid, 'SIGKILL')`).ended
  expect([await (await attach(name)).waitForExit(), livingIn(cwd)]).toEqual([true, []])
})

test('a keeper that is killed gives KEEPER_LOST, now and later, and frees the name', async () => {
  const { name, cwd, keeper } = await stubborn()
  const early = await attach(name)
  await early.processes()
  process.kill(keeper, 'SIGKILL')
  expect((await failureOf(early.waitForExit())).code).toBe('KEEPER_LOST')
  await emptied(cwd)
  const late = await ownRuntime().attach(name)
  for (const promise of [early.exited, late.exited, late.waitForExit(), late.processes(), late.ports()])
    expect((await failureOf(promise)).code).toBe('KEEPER_LOST')

  const socket = socketOf(name)
  expect([(await spawn({ name, argv: ['true'] }).done).exitCode, existsSync(socket)]).toEqual([0, false])
})

test("after a restart, the process that has a record's pid is left alone", async () => {
  await using stranger = spawn({ argv: ['sleep', '40'] })
  await listNamed().then(() => spawn({ name: newName(), argv: ['true'] }).done)
  writeFileSync(recordOf('web / é'), sample('running.jsonl').replace('4242', String(await stranger.started)))
  daysAgo(recordOf('web / é'), 30)
  const tree = await attach('web / é')
  tree.kill('SIGKILL', { tree: true })
  tree.terminate()
  expect((await failureOf(tree.waitForExit())).code).toBe('KEEPER_LOST')
  expect(await stranger.waitForExit(AbortSignal.timeout(100))).toBe(false)

  writeFileSync(recordOf('web / é'), sample('ended.jsonl'))
  const ended = await ownRuntime().attach('web / é')
  expect([ended.argv, ended.files, await ended.exited]).toEqual([
    ['npm', 'run', 'dev'],
    { stdout: '/srv/app/dev.log' },
    { exitCode: null, signal: 'SIGTERM' },
  ])
})

test('a record goes a day after its tree, and never while that lives', async () => {
  const [ended, alive] = [newName(), await stubborn()]
  await spawn({ name: ended, argv: ['true'] }).waitForExit()
  daysAgo(recordOf(ended), 0.99)
  expect(await attach(ended)).toBeDefined()
  for (const name of [ended, alive.name]) daysAgo(recordOf(name), 1.01)
  expect(await attach(ended)).toBeUndefined()
  const names = (await listNamed()).map(({ name }) => name)
  expect([names.includes(ended), existsSync(recordOf(ended)), names.includes(alive.name)]).toEqual([
    false,
    false,
    true,
  ])
})

test('a record that is damaged or too new gives a clear error, and its tree is left alone', async () => {
  const { name, pid } = await stubborn()
  const whole = readFileSync(recordOf(name), 'utf8')
  const early = await attach(name)
  for (const [text, code, words] of [
    [whole.replace('"version":1', '"version":2'), 'UNSUPPORTED', 'has version 2'],
    ['\0\0\0', 'KEEPER_LOST', 'is damaged'],
  ]) {
    writeFileSync(recordOf(name), text)
    expect(await failureOf(attach(name))).toMatchObject({
      code,
      message: expect.stringContaining(words),
      path: recordOf(name),
    })
    expect((await failureOf(spawn({ name, argv: ['true'] }).done)).code).toBe('NAME_TAKEN')
    expect([(await listNamed()).some((each) => each.name === name), isAlive(pid)]).toEqual([false, true])
  }
  early.terminate()
  await early.waitForExit()
  expect((await spawn({ name, argv: ['true'] }).done).exitCode).toBe(0)
})

test('a keeper answers the requests of version 1, and no caller can hold it up', async () => {
  const { name, cwd, pid } = await stubborn()
  const call = async (text) => {
    const socket = connect(socketOf(name)).on('error', () => {})
    onTestFinished(() => void socket.destroy())
    await once(socket, 'connect')
    socket.write(text)
    return socket
  }
  await Promise.all([call(''), call('{"request":"members"}\n'.repeat(2000)), call('x'.repeat(100_000))])
  const [terminate, , ...questions] = sample('requests.jsonl').trim().split('\n')
  const events = []
  for await (const line of createInterface(await call(['nonsense', ...questions, terminate, ''].join('\n'))))
    events.push(JSON.parse(line))
  expect(events).toMatchObject([
    { event: 'started', pid },
    { event: 'refused' },
    { event: 'members', members: expect.arrayContaining([expect.objectContaining({ pid })]) },
    { event: 'usage' },
    { event: 'exited', exitCode: null, signal: 'SIGKILL' },
    { event: 'gone' },
  ])
  expect(livingIn(cwd)).toEqual([])
})

const ATTEMPTS = `const attempts = [sk.listNamed(), sk.attach('a'), sk.spawn({ name: 'a', argv: ['true'] }).done]
  console.log(JSON.stringify(await Promise.all(attempts.map((each) => each.then(() => 'worked', ({ message }) => message)))))`

test.for([
  ['is a link', (path) => (mkdirSync(`${path}-real`, 0o700), symlinkSync(`${path}-real`, path))],
  ['is open to other users', (path) => (mkdirSync(path), chmodSync(path, 0o770))],
  ...(isRoot()
    ? [['belongs to another user', (path) => (mkdirSync(path, 0o700), chownSync(path, 65_534, 0))]]
    : []),
])('a folder that %s is refused', async ([words, make]) => {
  const path = `${scratch()}/n`
  make(path)
  const messages = await inHost(ATTEMPTS, { env: { SPAWNKEEP_NAMED_DIR: `${path}/` } })
  expect([messages, readdirSync(path)]).toEqual([Array(3).fill(expect.stringContaining(words)), []])
})

test.runIf(isRoot())('a keeper hangs up on another user, even if the way to it has been opened', async () => {
  const { name, pid } = await stubborn()
  expect([statSync(folder).mode & 0o777, statSync(recordOf(name)).mode & 0o777]).toEqual([0o700, 0o600])
  const socket = socketOf(name)
  chmodSync(folder, 0o711)
  onTestFinished(() => chmodSync(folder, 0o700))
  chmodSync(socket, 0o777)
  const script = `use IO::Socket::UNIX; $SIG{PIPE} = 'IGNORE'; $s = IO::Socket::UNIX->new(Peer => $ARGV[0]) or die;
    print $s '{"request":"signal","signal":"SIGKILL","tree":true}', "\\n"; print <$s>`
  expect(await run({ argv: ['perl', '-e', script, socket], user: 'nobody', cwd: '/' })).toMatchObject({
    exitCode: 0,
    stdout: '',
  })
  await sleep(50)
  expect(isAlive(pid)).toBe(true)
})

test('a full disk fails a start clearly, and still takes the outcome of a tree that is running', async ({
  skip,
}) => {
  const disk = scratch()
  const onOwnDisk = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o size=64k none "$0" && exec "$@"', disk]
  if ((await run({ argv: [...onOwnDisk, 'true'] })).exitCode !== 0) skip('it needs user namespaces')
  const script = `import fs from 'node:fs'
    const first = sk.spawn({ name: 'a', argv: ['sleep', '40'] })
    await first.started
    try { fs.writeFileSync('${disk}/filler', Buffer.alloc(1 << 20)) } catch {}
    const { code } = await sk.spawn({ name: 'b', argv: ['true'] }).done.catch((error) => error)
    await first[Symbol.asyncDispose]()
    const outcome = await (await sk.attach('a')).exited
    fs.rmSync('${disk}/filler')
    console.log(JSON.stringify([code, outcome, await sk.spawn({ name: 'b', argv: ['true'] }).done]))`
  const [path, ...flags] = [...onOwnDisk, process.execPath]
  expect(await inHost(script, { path, flags, env: { SPAWNKEEP_NAMED_DIR: `${disk}/n` } })).toEqual([
    'ENOSPC',
    { exitCode: null, signal: 'SIGTERM' },
    { exitCode: 0, signal: null },
  ])
})

const { confine: can } = await capabilities()

test.runIf(can.hide && can.privateNetwork)(
  'a confined tree can be found and called, and cannot reach the records',
  async () => {
    const [name, cwd] = [newName(), scratch()]
    reapAfterTest(cwd)
    // The folder is in the workspace, so that only the policy hides it.
    const env = { SPAWNKEEP_NAMED_DIR: `${cwd}/n` }
    const server = `require('http').createServer((_, reply) => reply.end(JSON.stringify(require('fs').readdirSync('n'))))
    .listen(0, '127.0.0.1'); setTimeout(process.exit, 40_000)`
    const first = far(env)
    await first.spawn({ name: 'earlier', argv: ['true'] }).done
    const confine = await first.workspacePolicy(cwd)
    const handle = first.spawn({ name, argv: [process.execPath, '-e', server], cwd, confine, stdio: quiet })
    await handle.started
    await handle.release()
    await first.dispose()

    const tree = await far(env).attach(name)
    const { port } = await tree.waitFor({ port: true })
    await using forward = await tree.forward(port)
    expect(await (await fetch(`http://127.0.0.1:${forward.port}`)).json()).toEqual([])
    tree.terminate()
    expect([await tree.waitForExit(), livingIn(cwd)]).toEqual([true, []])
    expect((await workspacePolicy(cwd)).hide).toContain(`/var/tmp/spawnkeep-named-${process.getuid()}`)
  },
)
