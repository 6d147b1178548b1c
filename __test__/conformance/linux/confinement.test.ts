import { once } from 'node:events'
import { mkdirSync, readdirSync, readFileSync, chmodSync } from 'node:fs'
import { createServer } from 'node:net'
import { text } from 'node:stream/consumers'
import { beforeEach, expect, onTestFinished, test } from 'vitest'
import { SYSTEM } from '../../support/confinement.ts'
import { bash, failureOf, scratch, write } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

const place = usePlace()

beforeEach(async ({ skip }) => skip(!(await place.runtime.capabilities()).canConfine && !process.env.CI))

/** Runs `script` in a folder that has `in/` and `out/secret`. */
async function inside(script, confine, spec) {
  const cwd = scratch()
  for (const name of ['in', 'out']) {
    mkdirSync(`${cwd}/${name}`)
    chmodSync(`${cwd}/${name}`, 0o777)
  }
  write(cwd, 'out/secret', 'kept', 0o666)
  return { cwd, ...(await place.runtime.run({ argv: bash(script), cwd, confine, ...spec })) }
}

test.for([
  'echo x >out/new',
  'echo x >>out/secret',
  'mkdir out/new',
  'rm out/secret',
  'mv out/secret in/',
  'echo x >in/new && mv in/new out/secret',
  'ln out/secret in/link && echo x >in/link',
  'ln -s ../out/secret in/link && echo x >in/link',
  `perl -e 'truncate "out/secret", 0 or die'`,
  `perl -MFcntl -e 'sysopen F, "out/secret", O_RDONLY | O_TRUNC or die'`,
  'exec 3<out/secret && echo x >/proc/self/fd/3',
  'setsid --fork --wait env -i sh -c "echo x >out/new"',
])('write refuses: %s', async (script) => {
  expect((await inside(script, undefined)).exitCode).toBe(0)
  const { cwd, exitCode } = await inside(script, { write: ['in'] })
  expect(exitCode).not.toBe(0)
  expect([readdirSync(`${cwd}/out`), readFileSync(`${cwd}/out/secret`, 'utf8')]).toEqual([['secret'], 'kept'])
})

test('write allows its own places, /dev/null and stdio, and restricts no reading', async () => {
  const script = `set -e; mkdir in/a in/b; echo x >in/a/f; ln in/a/f in/b/g; perl -e 'rename "in/a/f", "in/b/f" or die'
    : >in/b/f; rm -r in/a; echo x >/dev/null; cat out/secret >/dev/stdout; echo err >/dev/stderr`
  expect(await inside(script, { write: ['in'] })).toMatchObject({
    exitCode: 0,
    stdout: 'kept',
    stderr: 'err\n',
  })
  expect((await inside('echo x >out/secret', { write: ['out/secret'] })).exitCode).toBe(0)
})

test.for([
  'cat out/secret',
  'ls out',
  'ln out/secret in/link && cat in/link',
  'cp /bin/true out/ && out/true',
])('read refuses: %s', async (script) => {
  expect((await inside(script, undefined)).exitCode).toBe(0)
  const { exitCode, stdout } = await inside(script, { read: [...SYSTEM, 'in'] })
  expect([exitCode === 0, stdout]).toEqual([false, ''])
})

test('read covers the places in write, and by itself restricts no writing', async () => {
  expect((await inside('echo x >in/f; cat in/f /dev/null', { read: SYSTEM, write: ['in'] })).stdout).toBe(
    'x\n',
  )
  const script = `echo x >in/f && perl -e 'rename "in/f", "out/f" or die'`
  expect((await inside(script, { read: SYSTEM })).exitCode).toBe(0)
})

test('a confined command can open its terminal and its log file again', async () => {
  const confine = { read: SYSTEM, write: [] }
  const argv = bash('echo one >/dev/tty; echo two >/dev/stdout; stty size </dev/tty')
  const terminal = await place.runtime.spawnTerminal({ argv, confine, rows: 5, cols: 9 })
  expect(await text(terminal.output)).toBe('one\r\ntwo\r\n5 9\r\n')
  const file = `${scratch()}/log`
  await place.runtime.spawn({ argv: bash('echo x >/dev/stdout'), confine, stdio: { stdout: { file } } }).done
  expect(readFileSync(file, 'utf8')).toBe('x\n')
})

test("network: 'deny' refuses TCP and UDP of both versions, and allows a Unix socket", async () => {
  const path = `${scratch()}/socket`
  const [tcp, unix] = [{ port: 0, host: '127.0.0.1' }, { path }].map((at) =>
    createServer((peer) => peer.end()).listen(at),
  )
  onTestFinished(() => [tcp, unix].forEach((server) => server.close()))
  await Promise.all([once(tcp, 'listening'), once(unix, 'listening')])
  const script = `from socket import *
def attempt(work):
  try: work(); return 'ok'
  except PermissionError: return 'refused'
  except OSError: return 'ok'
print(attempt(lambda: create_connection(('127.0.0.1', ${tcp.address().port}))),
  *(attempt(lambda: socket(family, kind)) for family in (AF_INET, AF_INET6) for kind in (SOCK_STREAM, SOCK_DGRAM)),
  socket(AF_UNIX).connect('${path}'), if_nameindex()[0][1])`
  const under = async (network) =>
    (await place.runtime.run({ argv: ['/usr/bin/python3', '-c', script], confine: { network } })).stdout
  expect(await under('deny')).toBe(`${'refused '.repeat(5)}None lo\n`)
  expect(await under('allow')).toBe(`${'ok '.repeat(5)}None lo\n`)
})

test('a missing path fails the start, and so does a program that may not be read', async () => {
  const cwd = scratch()
  const start = (confine) => failureOf(place.runtime.run({ argv: ['touch', 'ran'], cwd, confine }))
  expect(await start({ write: ['.', 'missing'] })).toMatchObject({
    code: 'ENOENT',
    path: 'missing',
    message: expect.stringContaining("confine.write: cannot find 'missing'"),
  })
  expect(await start({ read: [cwd] })).toMatchObject({
    code: 'EACCES',
    message: expect.stringContaining('confine.read must cover'),
  })
  expect(readdirSync(cwd)).toEqual([])
})

test("nothing carries over to the keeper's next command", async () => {
  const script = 'echo x >out/new; echo $PPID $? $(grep -E "^(NoNewPrivs|Seccomp):" /proc/self/status)'
  const report = async (confine) => (await inside(script, confine)).stdout.split(' ')
  const [, ...free] = await report(undefined)
  for (let isSameKeeper = false; !isSameKeeper;) {
    const [keeper, status] = await report({ write: [], network: 'deny' })
    const [next, ...after] = await report(undefined)
    expect([status, after]).toEqual(['1', free])
    isSameKeeper = next === keeper
  }
})
