// Machines that lack something. On each, a key either holds or fails the start, and `capabilities` says which.

import { execFileSync } from 'node:child_process'
import { capabilities } from 'spawnkeep'
import { beforeEach, expect, test } from 'vitest'
import { folderWith } from '../support/confinement.ts'
import { refusing, under } from '../support/faults.ts'
import { inHost, repository, scratch } from '../support/index.ts'

const older = `${scratch()}/older-landlock`
execFileSync('cc', [`${repository}__test__/fixtures/older-landlock.c`, '-o', older])
// This compiles the other fixture while the repository can still be read.
refusing('unshare')

let here
beforeEach(async ({ skip }) =>
  skip(!(here ??= (await capabilities()).confine).privateNetwork && !process.env.CI),
)

/** For each key: rules that use it alone, and a script that succeeds unless they hold. */
const TRIALS = {
  read: [{ read: ['/usr', '/etc'] }, 'cat out/secret'],
  write: [{ write: ['in'] }, `perl -e 'truncate "out/secret", 6 or die' || touch out/new`],
  readOnly: [{ readOnly: ['out'] }, 'touch out/new'],
  hide: [{ hide: ['out/secret'] }, 'grep secret out/secret || cat /proc/$PPID/environ'],
  except: [{ hide: ['out'], except: ['out/open'] }, '! cat out/open || cat out/secret'],
  overlay: [{ overlay: ['out'] }, 'test "$(stat -c %d out)" = "$(stat -c %d .)"'],
  contents: [{ contents: { 'out/secret': '' } }, 'grep secret out/secret'],
  tmp: [{ tmp: 'private' }, 'test -e ../node'],
  network: [{ network: 'deny' }, `perl -e 'socket S, 2, 1, 0 or die' || cat /proc/$PPID/environ`],
  privateNetwork: [{ network: {} }, 'test "$(readlink /proc/self/ns/net)" = "$NETWORK"'],
  sockets: [{ sockets: 'own' }, `perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new("socket") or die'`],
  signals: [{ signals: 'own' }, 'kill -0 $PPID'],
}

/** Tries every key in a host of its own, and then `more`. Unless `options.env` is given, there is no broker. */
function tryAll(options, more = {}) {
  const cwd = folderWith({ 'in/a/file': '', 'out/secret': 'secret', 'out/open': 'open' })
  const script = `import { readlinkSync } from 'node:fs'
    import { createServer } from 'node:net'
    process.chdir('${cwd}')
    createServer().listen('socket').unref()
    const env = { NETWORK: readlinkSync('/proc/self/ns/net') }
    const attempt = (confine, script) => sk.run({ argv: ['sh', '-c', script], env, confine }).then(
      ({ exitCode }) => (exitCode === 0 ? 'succeeded' : 'stopped'), ({ code, message }) => code + ' ' + message)
    const outcomes = {}
    for (const [key, trial] of Object.entries(${JSON.stringify({ ...TRIALS, ...more })})) outcomes[key] = await attempt(...trial)
    const policy = await sk.workspacePolicy('.').then((confine) => attempt(confine, 'touch in/new'), ({ code }) => code)
    console.log(JSON.stringify({ ...(await sk.capabilities()), outcomes, policy }))`
  return inHost(script, { env: { SPAWNKEEP_CONFINEMENT: 'namespaces' }, ...options })
}

function expectOnlyMissing(missing, { confine, canConfine, outcomes, policy }) {
  const lacks = (key) => missing.includes(key) || !here[key]
  for (const key of Object.keys(TRIALS)) {
    const refusal = new RegExp(
      `^UNSUPPORTED confine\\b.*\\b${key.replace('privateN', 'n')}\\b.*an administrator could`,
    )
    expect([key, confine[key], outcomes[key]]).toEqual([
      key,
      !lacks(key),
      lacks(key) ? expect.stringMatching(refusal) : 'stopped',
    ])
  }
  expect(canConfine).toBe(!lacks('write'))
  expect(policy).toBe(lacks('tmp') || lacks('privateNetwork') ? 'UNSUPPORTED' : 'succeeded')
}

const NAMESPACED = ['readOnly', 'hide', 'except', 'overlay', 'contents', 'tmp', 'privateNetwork']

/** Before its third version, Landlock cannot enforce `write` by itself. */
const needingMounts = () => (landlock() < 3 ? [...NAMESPACED, 'write'] : NAMESPACED)
const landlock = () => Number(execFileSync('perl', ['-e', 'print syscall(444, 0, 0, 1)']))

const both = (outer, inner) => ({
  path: outer.path,
  flags: [...outer.flags.slice(0, -1), inner.path, ...inner.flags],
})

test('every script succeeds when nothing confines it', async () => {
  const free = Object.fromEntries(Object.entries(TRIALS).map(([key, [, script]]) => [key, [{}, script]]))
  expect(new Set(Object.values((await tryAll({}, free)).outcomes))).toEqual(new Set(['succeeded']))
})

test.for([1, 2, 3, 5, 6, 8])('with version %i of Landlock', async (version, { skip }) => {
  skip(version > landlock())
  const renaming = `perl -e 'rename "in/a/file", "in/file" and rename "in/file", "in/a/file" or die'`
  const more = { underWrite: [{ write: ['in'] }, renaming], underDeny: [{ network: 'deny' }, renaming] }
  const found = await tryAll(under(older, `${version}`), more)
  expectOnlyMissing(version < 6 ? ['sockets', 'signals'] : ['sockets'], found)
  expect(found.outcomes).toMatchObject({ underWrite: 'succeeded', underDeny: 'succeeded' })
})

test('without Landlock', async () =>
  expectOnlyMissing(Object.keys(TRIALS), await tryAll(refusing('landlock'))))

test('without namespaces, Landlock still hides a place outside write', async () => {
  const hiding = (hide, script) => [{ write: ['in'], hide }, script]
  const found = await tryAll(refusing('unshare'), {
    file: hiding(['out/secret'], 'cat out/secret'),
    folder: hiding(['out'], 'ls out || cat out/open'),
    others: hiding(['out/secret'], 'ls out && cat out/open /etc/passwd && touch in/new'),
    writable: hiding(['in/a'], ':'),
    pattern: hiding(['out/*'], ':'),
    tmpFolder: [{ write: [], tmp: 'folder' }, 'touch "$TMPDIR/new"'],
  })
  expectOnlyMissing(needingMounts(), found)
  expect(found.confinement).toBe('landlock')
  if (found.confine.write) {
    const writable = expect.stringMatching(/^UNSUPPORTED confine.hide/)
    expect(found.outcomes).toMatchObject({
      file: 'stopped',
      folder: 'stopped',
      others: 'succeeded',
      writable,
      pattern: writable,
      tmpFolder: 'succeeded',
    })
  }
})

test.for([1, 2])('without namespaces, and with version %i of Landlock', async (version, { skip }) => {
  skip(version > landlock())
  expectOnlyMissing(
    [...NAMESPACED, 'write', 'sockets', 'signals'],
    await tryAll(both(refusing('unshare'), under(older, `${version}`))),
  )
})

test('root needs no user namespace, even with the first Landlock', async () => {
  // This host is root only in a namespace of the test's, to which the setting belongs.
  const setup = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
  const asRoot = under('unshare', '--user', '--map-root-user', 'sh', '-c', setup, 'sh')
  expectOnlyMissing(['sockets', 'signals'], await tryAll(both(asRoot, under(older, '1'))))
})

test('where a namespace can be made but not used, as on Ubuntu 24.04', async () => {
  expectOnlyMissing(needingMounts(), await tryAll(both(refusing('mount'), refusing('loopback'))))
})

test('there, the broker stands in for every key but the two that need mounts', async ({ skip }) => {
  skip(landlock() < 2)
  const privateNetwork = [{ network: {} }, `perl -e 'socket S, 2, 1, 262 or die'`]
  const options = { ...both(refusing('mount'), refusing('loopback')), env: { SPAWNKEEP_CONFINEMENT: '' } }
  const { confinement, outcomes, policy } = await tryAll(options, { privateNetwork })
  const unstopped = Object.keys(outcomes).filter((key) => outcomes[key] !== 'stopped')
  expect([confinement, policy, unstopped]).toEqual([
    'broker',
    'succeeded',
    ['overlay', 'tmp', ...(here.signals ? [] : ['signals'])],
  ])
})

test('where a sysctl allows no more user namespaces, the error names it', async () => {
  // The setting belongs to the user namespace that this test makes. The host is left no capabilities there.
  const setup =
    'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --bounding-set=-all --inh-caps=-all "$@"'
  const found = await tryAll(under('unshare', '--user', '--map-root-user', 'sh', '-c', setup, 'sh'))
  expectOnlyMissing(needingMounts(), found)
  expect(found.outcomes.tmp).toContain('user.max_user_namespaces')
})

test('where no more files can be watched, a new secret is hidden and reported all the same', async () => {
  // The setting belongs to the user namespace that this test makes.
  const setup = 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"'
  const script = `const confine = await sk.createConfinement({ hide: ['**/.env'] })
    const inside = (script) => sk.run({ argv: ['sh', '-c', script], confine, timeoutMs: 20000 })
    const { appeared, exitCode } = await inside('mkdir a; echo secret >a/.env; while [ -s a/.env ]; do sleep 0.01; done')
    await sk.run({ argv: ['sh', '-c', 'echo secret >.env'] })
    console.log(JSON.stringify([appeared.length, exitCode, (await inside('cat .env')).stdout]))`
  expect(
    await inHost(script, under('unshare', '--user', '--map-root-user', 'sh', '-c', setup, 'sh')),
  ).toEqual([1, 0, ''])
})
