import { execFileSync } from 'node:child_process'
import { chmodSync, existsSync, mkdirSync, readFileSync, rmdirSync } from 'node:fs'
import { getPriority, userInfo } from 'node:os'
import { text } from 'node:stream/consumers'
import { run, spawnTerminal } from 'spawnkeep'
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import {
  bash,
  failureOf,
  inHost,
  isRoot,
  reapAfterTest,
  scratch,
  sleepersIn,
  stage,
  startHost,
  write,
} from '../support/index.ts'

async function expectRefusal(spec, code, message) {
  const cwd = spec.cwd ?? scratch()
  expect(await failureOf(run({ argv: ['touch', 'ran'], cwd, ...spec }))).toMatchObject({
    code,
    message: expect.stringMatching(message),
  })
  expect(existsSync(`${cwd}/ran`)).toBe(false)
}

test('priority and limits hold from the start, and reach neither the keeper nor the next command', async () => {
  const show =
    'for p in $$ $PPID; do echo $(cut -d" " -f19 /proc/$p/stat) $(cat /proc/$p/oom_score_adj) $(grep -E "cpu time|file size|data size|open files" /proc/$p/limits | grep -v core | cut -c27-66); done'
  const before = (await run({ argv: bash(show) })).stdout
  const limits = { cpuSeconds: 9, fileBytes: 4096, dataBytes: 2 ** 33, openFiles: 64 }
  const [command, keeper] = (
    await run({ argv: bash(show), nice: 19, oomScoreAdj: 900, limits })
  ).stdout.split('\n')
  expect(command).toBe('19 900 9 9 4096 4096 8589934592 8589934592 64 64')
  expect(keeper).toBe(before.split('\n')[1])
  expect((await run({ argv: bash(show) })).stdout).toBe(before)
})

test('limits bite', async () => {
  const result = await run({
    argv: ['dd', 'if=/dev/zero', 'of=big', 'bs=4k', 'count=9'],
    cwd: scratch(),
    limits: { fileBytes: 4096 },
  })
  expect(result.signal).toBe('SIGXFSZ')
})

test('a limit above the hard limit, and a bad cgroup, fail the start', async () => {
  await expectRefusal(
    { limits: { openFiles: 2 ** 40 } },
    'EPERM',
    /^limits\.openFiles: .* above the hard limit of \d+/,
  )
  await expectRefusal({ cgroup: '/no/such' }, 'ENOENT', /^cgroup: .*\/no\/such/)
  const fake = scratch()
  write(fake, 'cgroup.procs', '')
  await expectRefusal({ cgroup: fake }, 'EINVAL', /not a cgroup v2 directory/)
})

test('anyone may ask to be themselves', async () => {
  const { username, uid } = userInfo()
  for (const user of [username, uid])
    expect((await run({ argv: ['id', '-un'], user })).stdout).toBe(`${username}\n`)
})

test('a missing permission fails the start', async ({ skip }) => {
  skip(isRoot(), 'root has every permission')
  await expectRefusal({ user: 'root' }, 'EPERM', /^user: cannot become 'root'/)
  await expectRefusal({ nice: getPriority() - 1 }, 'EACCES', /^nice: /)
  await expectRefusal({ oomScoreAdj: -1000 }, 'EACCES', /^oomScoreAdj: /)
})

describe('as root', () => {
  beforeEach(({ skip }) => skip(!isRoot(), 'needs root'))

  test("a user brings its ids, groups and names, under the caller's env", async () => {
    const [, , uid, , , home] = execFileSync('getent', ['passwd', 'daemon'], { encoding: 'utf8' }).split(':')
    const script = 'id; echo $HOME $USER $LOGNAME; grep CapEff /proc/self/status >/dev/stdout; cat /dev/stdin'
    for (const user of ['daemon', Number(uid)]) {
      const { stdout } = await run({
        argv: bash(script),
        user,
        cwd: '/',
        env: { LOGNAME: 'mine' },
        input: 'in',
      })
      expect(stdout).toBe(
        `${execFileSync('id', ['daemon'])}${home} daemon mine\nCapEff:\t0000000000000000\nin`,
      )
    }
  })

  test('supplementary groups come from /etc/group', async () => {
    const group = write(scratch(), 'group', 'extra:x:4242:someone,nobody\n')
    const flags = ['--mount', 'sh', '-c', 'mount --bind "$0" /etc/group && exec "$@"', group, `${stage}/node`]
    expect(
      await inHost(
        "console.log(JSON.stringify((await sk.run({ argv: ['id', '-G'], user: 'nobody' })).stdout))",
        { path: 'unshare', flags },
      ),
    ).toBe('65534 4242\n')
  })

  test('the directory is checked as that user', async () => {
    const cwd = scratch()
    chmodSync(cwd, 0o700)
    await expectRefusal({ user: 'nobody', cwd }, 'EACCES', /^cwd: .* as user 'nobody'/)
  })

  test('the user owns the terminal', async () => {
    const terminal = await spawnTerminal({
      argv: bash('stat -c %U $(tty) >/dev/stdout; nice'),
      user: 'nobody',
      cwd: '/',
      nice: 3,
    })
    expect(await text(terminal.output)).toBe('nobody\r\n3\r\n')
  })

  test('a command starts in its cgroup, and its keeper stays out', async ({ skip }) => {
    const mount = /^\S+ (\S+) cgroup2 rw/m.exec(readFileSync('/proc/mounts', 'utf8'))?.[1]
    skip(mount === undefined, 'no writable cgroup v2 hierarchy')
    const cgroup = `${mount}/spawnkeep-test-${process.pid}`
    mkdirSync(cgroup)
    onTestFinished(() => rmdirSync(cgroup))
    const { stdout } = await run({
      argv: bash('grep -c spawnkeep-test /proc/self/cgroup /proc/$PPID/cgroup -h'),
      cgroup,
      user: 'nobody',
      cwd: '/',
    })
    expect(stdout).toBe('1\n0\n')
  })

  test('after the host drops its privileges, so do its commands, even in a directory it cannot enter', async () => {
    const cwd = scratch()
    chmodSync(cwd, 0o700)
    const result = await inHost(`
      const id = async () => (await sk.run({ argv: ['sh', '-c', 'id -u; id -G; readlink /proc/self/cwd'] })).stdout
      const before = await id()
      process.chdir('${cwd}'), process.setgroups([7]), process.setgid(65534), process.setuid(65534)
      console.log(JSON.stringify([before[0], await id()]))`)
    expect(result).toEqual(['0', `65534\n65534 7\n${cwd}\n`])
  })

  test('a member that the keeper may not signal is a survivor, and terminate can be tried again', async () => {
    const cwd = scratch()
    reapAfterTest(cwd)
    const argv = bash('sleep 40 & setpriv --reuid=65534 sleep 41 & wait')
    // Root without CAP_KILL may not signal another user's processes.
    const host = startHost(
      `
      import { once } from 'node:events'
      const handle = sk.spawn({ argv: ${JSON.stringify(argv)}, cwd: '${cwd}', graceMs: 10 })
      for (let attempt = 0; attempt < 3; attempt++) {
        await once(process.stdin, 'data')
        handle.terminate()
        console.log(JSON.stringify(await handle.waitForExit().catch(({ code, message, survivors }) => ({ code, message, survivors }))))
      }
      const { code } = await sk.run({ argv: ['sleep', '40'], user: 'nobody', cwd: '${cwd}', timeoutMs: 1, graceMs: 1 }).catch((error) => error)
      console.log(JSON.stringify(code))`,
      { path: 'setpriv', flags: ['--bounding-set=-kill', `${stage}/node`] },
    )
    await sleepersIn(cwd, 2)
    const attempt = async () => (host.child.stdin.write('\n'), JSON.parse(await host.line()))
    const first = await attempt()
    expect(first).toMatchObject({
      code: 'SURVIVORS',
      message: expect.stringContaining('(sleep 41)'),
      survivors: [{ argv: ['sleep', '41'] }],
    })
    expect(await attempt()).toEqual(first)
    process.kill(first.survivors[0].pid, 'SIGKILL')
    expect(await attempt()).toBe(true)
    expect(JSON.parse(await host.line())).toBe('SURVIVORS')
  })
})
