// Links through a local shell, and what can go wrong with them.

import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { docker, kubectl, ssh, viaCommand } from 'spawnkeep/remote'
import { expect, test } from 'vitest'
import {
  bash,
  emptied,
  eventually,
  failureOf,
  inHost,
  isRoot,
  ownRuntime,
  repository,
  scratch,
  seen,
  sleepersIn,
  startHost,
  stat,
  write,
} from '../support/index.ts'

const folder = `spawnkeep-${process.getuid()}`
const over = (argv, { env, ...options } = {}) =>
  ownRuntime({ transport: viaCommand(argv, { env: { XDG_CACHE_HOME: scratch(), ...env }, ...options }) })
const echo = async (runtime) => expect((await runtime.run({ argv: ['echo', 'hi'] })).stdout).toBe('hi\n')
const expectLost = async (promise, message) =>
  expect(await failureOf(promise)).toMatchObject({
    code: 'TRANSPORT_LOST',
    message: expect.stringMatching(message),
  })

/** A carrier that passes this many bytes one way, and then cuts the link or goes silent. */
const faulty = (direction, bytes, fault) => [
  process.execPath,
  `${repository}__test__/fixtures/faulty-link.mjs`,
  direction,
  String(bytes),
  fault,
]

test('the executable is uploaded once, under its hash, into a private folder, whoever races', async () => {
  const env = { XDG_CACHE_HOME: scratch() }
  await Promise.all(Array.from({ length: 6 }, () => echo(over(['sh'], { env }))))
  const dir = `${env.XDG_CACHE_HOME}/${folder}`
  expect([readdirSync(dir), statSync(dir).mode & 0o777]).toEqual([
    [expect.stringMatching(/^keeper-[\da-f]{64}$/)],
    0o700,
  ])
  const inode = () => statSync(`${dir}/${readdirSync(dir)[0]}`).ino
  const first = inode()
  await echo(over(['bash', '--posix'], { env }))
  expect(inode()).toBe(first)
})

test('a link outlives the file that was uploaded for it', async () => {
  const env = { XDG_CACHE_HOME: scratch() }
  const runtime = over(['sh'], { env })
  await runtime.capabilities()
  rmSync(`${env.XDG_CACHE_HOME}/${folder}`, { recursive: true })
  await echo(runtime)
})

test('the far side needs only sh and base utilities', async () => {
  const PATH = scratch()
  for (const tool of ['uname', 'id', 'mkdir', 'ls', 'wc', 'head', 'chmod', 'mv', 'rm', 'echo'])
    symlinkSync(`/usr/bin/${tool}`, `${PATH}/${tool}`)
  await echo(over(['/bin/sh'], { env: { PATH } }))
})

test("the environment is the far side's, scrubbed, and a pid waits for started", async () => {
  const runtime = over(['env', 'FAR=yes', 'FAR_TOKEN=x', 'sh'])
  const handle = runtime.spawn({ argv: bash('echo $FAR,$FAR_TOKEN') })
  expect([handle.pid, await text(handle.stdout), handle.pid]).toEqual([-1, 'yes,\n', await handle.started])
})

test('a login profile may print, and eat stdin', async () => {
  await echo(
    over(
      bash(
        'echo welcome; printf "\\xff no newline"; echo warning >&2; read -r; head -c 9 >/dev/null; timeout .3 cat; exec sh',
      ),
    ),
  )
})

test('a home that cannot be written, or a folder that is not private, is passed over', async () => {
  const [XDG_CACHE_HOME, TMPDIR] = [scratch(), scratch()]
  mkdirSync(`${XDG_CACHE_HOME}/${folder}`, { mode: 0o755 })
  await echo(over(['sh'], { env: { XDG_CACHE_HOME, HOME: '/proc', TMPDIR } }))
  expect([
    readdirSync(`${XDG_CACHE_HOME}/${folder}`).length,
    readdirSync(`${TMPDIR}/${folder}`).length,
  ]).toEqual([0, 1])
})

test('a noexec or read-only mount is passed over', async ({ skip }) => {
  skip(!isRoot(), 'mounts in a namespace of its own, so needs root')
  const env = { XDG_CACHE_HOME: scratch(), HOME: scratch(), TMPDIR: scratch() }
  await echo(
    over(
      [
        'unshare',
        '--mount',
        'sh',
        '-c',
        'mount -t tmpfs -o noexec none "$XDG_CACHE_HOME" && mount -t tmpfs -o ro none "$HOME" && exec sh',
      ],
      { env },
    ),
  )
  expect(readdirSync(`${env.TMPDIR}/${folder}`)).toHaveLength(1)
})

test('a connection that fails says why', async () => {
  const tools = scratch()
  write(tools, 'uname', '#!/bin/sh\n[ $1 = -s ] && echo Linux || echo s390x', 0o755)
  await expectLost(
    over(['sh'], { env: { PATH: `${tools}:${process.env.PATH}` } }).capabilities(),
    /unsupported .*architecture.*Linux s390x/,
  )
  await expectLost(
    over(bash('echo no such container >&2; exit 9')).capabilities(),
    /^cannot connect .*exited with code 9; stderr: no such container/,
  )
  await expectLost(over(['no-such-client']).capabilities(), /cannot execute 'no-such-client'/)
  await expectLost(over(['cat'], { leaseMs: 300 }).capabilities(), /did not answer within 300 ms/)
  await expectLost(over(['timeout', '20', 'yes', 'x'.repeat(99)]).capabilities(), /came before its greeting/)
})

test('a link that is cut fails what waits, errors the streams, ends the trees, and connects again', async () => {
  const [runtime, cwd] = [over(['sh']), scratch()]
  const stderr = { maxBytes: 1, spill: { maxBytes: 99 } }
  const handle = runtime.spawn({
    argv: bash('echo kept; echo spilt >&2; setsid sleep 40 & sleep 40'),
    cwd,
    stdio: { stderr },
  })
  await Promise.all([seen(handle.collected.stderr, '\n'), sleepersIn(cwd, 2)])
  const server = stat(stat(stat(handle.pid).ppid).ppid).ppid
  const { spillPath } = handle.collected.stderr.snapshot()
  process.kill(server, 'SIGKILL')
  await expectLost(handle.done, /^lost the link to 'sh'/)
  await expectLost(handle.waitForExit(), /SIGKILL/)
  const read = []
  await expectLost(
    (async () => {
      for await (const chunk of handle.stdout) read.push(chunk)
    })(),
    /lost/,
  )
  expect([read.join(''), handle.collected.stderr.snapshot().spillPath]).toEqual(['kept\n', undefined])
  await emptied(cwd)
  await eventually(() => expect(existsSync(spillPath)).toBe(false))
  await echo(runtime)
})

const POINTS = [
  ['up', 10],
  ['up', 900],
  ['up', 500_000],
  ['down', 10],
  ['down', 120],
  ['down', 200],
  ['down', 300_000],
]

test.for(
  POINTS.flatMap((point) => [
    [...point, 'cut'],
    [...point, 'silent'],
  ]),
)('%s, after %i bytes, %s: no false proof and no second run', async (fault) => {
  const cwd = scratch()
  const handle = over(faulty(...fault), { leaseMs: 700 }).spawn({
    argv: bash('echo ran >>log; setsid sleep 40 & seq 999999; wait'),
    cwd,
  })
  handle.stdout.resume()
  await expectLost(handle.waitForExit(), /./)
  await emptied(cwd)
  expect(['', 'ran\n']).toContain(existsSync(`${cwd}/log`) ? readFileSync(`${cwd}/log`, 'utf8') : '')
})

test('the far side ends its trees by itself when the host falls silent', async () => {
  const cwd = scratch()
  const host = startHost(`
    import { viaCommand } from 'spawnkeep/remote'
    const transport = viaCommand(['sh'], { leaseMs: 1000, env: { XDG_CACHE_HOME: '${scratch()}' } })
    sk.createRuntime({ transport }).spawn({ argv: ['setsid', '-w', 'sleep', '40'], cwd: '${cwd}' })`)
  await sleepersIn(cwd, 1)
  host.child.kill('SIGSTOP')
  await emptied(cwd)
})

test('a blocked event loop does not cost the lease, and an open link does not hold the host', async () => {
  const result = await inHost(`
    import { viaCommand } from 'spawnkeep/remote'
    const transport = viaCommand(['sh'], { leaseMs: 1000, env: { XDG_CACHE_HOME: '${scratch()}' } })
    const handle = sk.createRuntime({ transport }).spawn({ argv: ['cat'], stdio: { stdin: 'pipe' } })
    await handle.started
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500)
    handle.stdin.end()
    console.log((await handle.done).exitCode)`)
  expect(result).toBe(0)
})

test.for([
  ['garbage', /not canonical base64/],
  ['malformed', /malformed packet/],
  ['oversized', /oversized frame/],
  ['version', /speaks version 99/],
  ['sequence', /packet 5 came in place of 0/],
  ['unknown id', /unknown id/],
  ['pid 1', /pid of 1 or less/],
  ['pid -1', /pid of 1 or less/],
  ['repeat', /same event twice/],
  ['ignored credit', /beyond its credit/],
  ['early close', /broke the protocol: .* without its proof/],
])('a far side that lies is dropped: %s', async ([lie, message]) => {
  const handle = over([process.execPath, `${repository}__test__/fixtures/lying-far-side.mjs`, lie]).spawn({
    argv: ['true'],
  })
  await expectLost(handle.done, message)
  await expectLost(handle.waitForExit(), message)
  expect(handle.stdout.readableLength + handle.stdout.writableLength).toBeLessThan(6 << 20)
})

test('a remote pid is never signalled here', async () => {
  await using bystander = ownRuntime().spawn({ argv: ['sleep', '20'] })
  const runtime = over(
    [process.execPath, `${repository}__test__/fixtures/lying-far-side.mjs`, `pid ${bystander.pid}`],
    { leaseMs: 1500 },
  )
  const handle = runtime.spawn({ argv: ['true'] })
  expect(await handle.started).toBe(bystander.pid)
  handle.kill('SIGKILL', { tree: true })
  handle.terminate()
  await expectLost(handle.waitForExit(), /silent/)
  expect(stat(bystander.pid).state).toBe('S')
})

test.for([
  [
    ssh,
    '-oProxyCommand=x',
    { port: 2222, identity: 'key', user: 'me', options: { A: 'b' } },
    '-o ControlMaster=no -p 2222 -i key -l me -o A=b -o BatchMode=yes -o RemoteCommand=none -o ClearAllForwardings=yes -o PermitLocalCommand=no -T -- -oProxyCommand=x sh',
  ],
  [
    docker,
    '--privileged',
    { user: 'me', context: 'c', args: ['-w', '/'] },
    '--context c exec -i --user me -w / -- --privileged sh',
  ],
  [kubectl, 'web', { namespace: 'ns', container: 'app' }, 'exec -i --namespace ns --container app web -- sh'],
  [kubectl, '--all', {}, 'exec -i pod/--all -- sh'],
])('a client gets its options, and a name stays a name: %$', async ([make, name, options, expected]) => {
  const dir = scratch()
  const command = write(dir, 'client', `#!/bin/sh\necho "$*" >${dir}/args; exec sh`, 0o755)
  await echo(ownRuntime({ transport: make(name, { ...options, command, env: { XDG_CACHE_HOME: dir } }) }))
  expect(readFileSync(`${dir}/args`, 'utf8')).toBe(`${expected}\n`)
})
