// `session.command()`: jobs and terminals that start from a session's state, and that may change it.

import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { capabilities, createJobs, run as runAlone } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import { eventually, failureOf, inHost, isAlive, ownRuntime, scratch } from '../support/index.ts'
import { fullShells, open, posixShells, remoteRuntime } from '../support/sessions.ts'

const { canConfine } = await capabilities()
const remember = true
const waitMs = 25_000

describe.for(['local', 'remote'])('%s', (where) => {
  async function openHere(options) {
    const runtime = where === 'remote' ? remoteRuntime() : ownRuntime()
    const opened = await open({ runtime, ...options })
    /** Starts a remembered command that waits for a line on its stdin before it runs its script. */
    function pause(script) {
      const spec = opened.session.command(`read _; ${script}`, { remember })
      const tree = runtime.spawn({ ...spec, stdio: { stdin: 'pipe', stdout: 'ignore', stderr: 'ignore' } })
      return () => (tree.stdin.end('\n'), tree.exited)
    }
    return { ...opened, runtime, pause }
  }

  test('the changes are in place when the exit is reported, though a server holds the output', async () => {
    const { session, runtime, say } = await openHere()
    const script = 'cd /usr; big=$(seq 100000); sleep 40 &'
    const tree = runtime.spawn({ ...session.command(script, { remember }), drainMs: 60_000 })
    expect(await tree.exited.then(() => session.cwd)).toBe('/usr')
    expect(await say('echo ${#big}')).toBe('588894')
  })

  test.for(posixShells)('a remembered job can be typed to on a terminal: $path', async (shell) => {
    const { session, runtime, say } = await openHere({ shell })
    await using jobs = createJobs({ runtime })
    const spec = session.command('test -t 0 && printf "name? " && read name', { remember })
    const id = jobs.start('me', { ...spec, terminal: true })
    await jobs.poll('me', id, { until: 'name?', waitMs })
    const terminal = await jobs.get('me', id)
    await terminal.write('typed\r')
    expect(await jobs.poll('me', id, { waitMs, wakeOn: ['exit'] })).toMatchObject({ exitCode: 0 })
    expect([await terminal.text(), await say('echo $name')]).toEqual(['name? typed', 'typed'])
  })

  test('only the last to start counts, and a command without `remember` is no turn', async () => {
    const { session, runtime, say, pause } = await openHere()
    const [first, second] = [pause('a=first'), pause('b=second')]
    await runtime.run(session.command('c=plain'))
    await Promise.all([second(), first()])
    const third = pause('d=third')
    expect(await say('echo "$a,$b,$c"')).toBe(',second,')
    await third()
    expect(await say('echo "[$d]"')).toBe('[]')
  })

  test('a command that is terminated changes nothing, even if it exits in good order', async () => {
    const { session, runtime, say } = await openHere()
    const spec = session.command('a=new; trap "exit 0" TERM; echo up; sleep 40 & wait', { remember })
    const tree = runtime.spawn({ ...spec, graceMs: 20_000, stdio: { stdout: { maxBytes: 99 } } })
    await tree.waitFor({ output: 'up' })
    tree.terminate()
    await tree.exited
    expect(await say('echo "[$a]"')).toBe('[]')
  })

  test("it fails if the session's directory has gone, unless it names another", async () => {
    const { session, runtime, say, dir } = await openHere()
    await say('mkdir build; cd build; rmdir ../build')
    for (const spec of [session.command('touch ran'), session.command('touch ran', { remember })])
      expect(await failureOf(runtime.run(spec))).toMatchObject({ code: 'ENOENT', path: `${dir}/build` })
    expect((await runtime.run({ ...session.command('ls; pwd'), cwd: dir })).stdout).toBe(`${dir}\n`)
  })

  test('no other runtime takes it', async () => {
    const { session, dir } = await openHere()
    const spec = session.command('touch ran')
    expect((await failureOf(runAlone(spec))).message).toContain('another runtime')
    expect(() => createJobs().start('me', spec)).toThrow('another runtime')
    expect(existsSync(`${dir}/ran`)).toBe(false)
  })
})

test.for(fullShells)('a call and a command that overlap both keep their changes: $path', async (shell) => {
  const { session, run, say, dir } = await open({ shell })
  await say('mkfifo go; f() { echo old; }; g() { echo old; }; h() { :; }; alias gone=:')
  let onOutput
  const up = new Promise((resolve) => (onOutput = resolve))
  const call = run('echo up; read _ <go; a=call; f() { echo call; }; unalias gone', { onOutput })
  await up
  const script = 'cd /usr; b=job; g() { echo job; }; unset -f h; alias own="echo own"'
  await runAlone(session.command(script, { remember }))
  await runAlone({ argv: ['sh', '-c', 'echo >go'], cwd: dir })
  await call
  const show = 'echo $PWD $a $b; f; g; own; ! type h >/dev/null 2>&1 && ! type gone >/dev/null 2>&1'
  expect(await say(show)).toBe('/usr call job\ncall\njob\nown')
})

test('a remembered command follows the calls before its start, and its own cwd and env do not last', async () => {
  const { session, say, dir } = await open()
  const spec = session.command('b=$a$PWD$OWN', { remember })
  await say('a=call')
  await runAlone({ ...spec, cwd: '/usr', env: { OWN: '!' } })
  expect(await say('echo $b $PWD $OWN')).toBe(`call/usr! ${dir}`)
})

test('remembered commands alone get past a state that cannot be restored', async () => {
  const { session } = await open()
  const start = (script) => runAlone(session.command(script, { remember }))
  await start('kept=yes')
  await start('function a=b { :; }')
  expect(await start('echo ran')).toMatchObject({ exitCode: 126, stdout: '' })
  await eventually(async () => expect((await start('echo $kept')).stdout).toBe('yes\n'))
})

test.for(posixShells)(
  'a directory that is not UTF-8 is entered, or the script does not run: $path',
  async (shell) => {
    const { session, say, dir } = await open({ shell })
    await say('name=$(printf "\\377"); mkdir $name; cd $name; touch inside')
    expect((await runAlone(session.command('ls'))).stdout).toBe('inside\n')
    rmSync(Buffer.from(`${dir}/\xff`, 'latin1'), { recursive: true })
    expect(await runAlone(session.command('echo ran'))).toMatchObject({
      exitCode: 126,
      stdout: '',
      stderr: expect.stringContaining("cannot enter the session's directory"),
    })
  },
)

test("the session's timeouts are not a command's", async () => {
  const { session } = await open({ timeoutMs: 1, idleTimeoutMs: 1 })
  expect(await runAlone(session.command('sleep 0.1'))).toMatchObject({ exitCode: 0, timedOut: false })
})

test.for(['', 'process.exit()'])(
  'a released command runs, whatever the size of the state: %s',
  async (ending) => {
    const dir = scratch()
    const listed = await inHost(
      `const session = await sk.createShellSession({ cwd: '${dir}' })
    await session.run('V=$(seq 400000)')
    const stdio = { stdout: { file: '${dir}/log' }, stderr: 'stdout' }
    await sk.spawn({ ...session.command('echo \${#V}'), stdio }).release()
    console.log(true)
    ${ending}`,
    )
    await eventually(() => expect([listed, readFileSync(`${dir}/log`, 'utf8')]).toEqual([true, '2688894\n']))
  },
)

test('a named command is listed by its script', async () => {
  const argv = await inHost(
    `const session = await sk.createShellSession({ graceMs: 0 })
    await sk.spawn({ ...session.command('sleep 40'), name: 'web', stdio: { stdout: 'ignore', stderr: 'ignore' } }).started
    console.log(JSON.stringify((await sk.listNamed())[0].argv.slice(1)))
    process.exit()`,
    { env: { SPAWNKEEP_NAMED_DIR: `${scratch()}/named` } },
  )
  expect(argv).toEqual(['-c', 'sleep 40'])
})

test.runIf(canConfine)("a confined session's job outlives it, and the confinement then goes", async () => {
  const runtime = ownRuntime()
  const cwd = scratch()
  mkdirSync(`${cwd}/open`)
  const { session } = await open({ runtime, cwd, confine: { write: ['open'], tmp: 'private' } })
  const tree = runtime.spawn({ ...session.command('read _; echo >open/late'), stdio: { stdin: 'pipe' } })
  const pid = await tree.started
  await session.dispose()
  expect(isAlive(pid)).toBe(true)
  tree.stdin.end('\n')
  expect([(await tree.done).exitCode, existsSync(`${cwd}/open/late`)]).toEqual([0, true])
  const joining = () => runtime.run({ argv: ['true'], cwd, confine: session.confinement })
  await eventually(() => expect(joining()).rejects.toMatchObject({ code: 'DISPOSED' }))
})
