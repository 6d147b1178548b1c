// The calls of a shell session: their trees, their order, and how they work with the other features.

import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { capabilities, createJobs, createShellSession, run as runAlone, spawn } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import {
  emptied,
  eventually,
  everyHost,
  failureOf,
  inHost,
  isAlive,
  isRoot,
  livingIn,
  ownRuntime,
  scratch,
  seen,
  sleepersIn,
  startHost,
  write,
} from '../support/index.ts'
import { open, posixShells, remoteRuntime } from '../support/sessions.ts'

const { canConfine } = await capabilities()

describe.for(['local', 'remote'])('%s', (where) => {
  const runtimeHere = (options) => (where === 'remote' ? remoteRuntime(options) : ownRuntime(options))

  test("a timeout ends that call's processes and no others, and dispose ends the rest", async () => {
    const { session, run, say, dir } = await open({ runtime: runtimeHere() })
    const pid = Number(await say('(trap "" TERM; sleep 40 & wait) & pid=$!; echo $pid', { drainMs: 0 }))
    expect(await run('setsid sleep 41 & sleep 42', { timeoutMs: 100 })).toMatchObject({ timedOut: true })
    await say('kill -0 $pid')
    await eventually(() =>
      expect(
        livingIn(dir)
          .map(({ name }) => name)
          .toSorted(),
      ).toEqual(['bash', 'sleep']),
    )
    const [tree, ...others] = session.list()
    expect([(await tree.processes())[0].pid, others]).toEqual([pid, []])

    const [running, waiting] = [run('sleep 43'), failureOf(run('touch never'))]
    await sleepersIn(dir, 2)
    await session.dispose()
    expect([livingIn(dir), session.list(), readdirSync(dir)]).toEqual([[], [], []])
    expect([(await running).endedBy, (await waiting).code]).toEqual(['terminate', 'DISPOSED'])
    expect(() => session.command(':')).toThrow(/disposed/)
  })

  test('a server outlives the timeouts and the signal of its call, and its output blocks nothing', async () => {
    const { run, say } = await open({ runtime: runtimeHere() })
    const controller = new AbortController()
    const limits = {
      timeoutMs: 3000,
      idleTimeoutMs: 3000,
      signal: controller.signal,
      drainMs: 0,
      onOutput() {},
    }
    const first = await run(
      'mkfifo go flooded; (<go; head -c 20000000 /dev/zero; >flooded; sleep 40) & echo $!',
      limits,
    )
    controller.abort()
    expect(await say('sleep 3.1; >go; <flooded; echo only')).toBe('only')
    expect(isAlive(Number(first.stdout))).toBe(true)
  })

  test('a silent leftover does not hold up its call', async () => {
    const { say } = await open({ runtime: runtimeHere() })
    await say('sleep 40 >/dev/null 2>&1 & kept=yes', { drainMs: 60_000 })
    expect(await say('echo $kept')).toBe('yes')
  })

  test.for(posixShells)(
    'a job and a terminal start from the state, and never change it: $path',
    async (shell) => {
      const runtime = runtimeHere({ defaults: { env: { BASE: 'runtime' } } })
      const { session, say, dir } = await open({ runtime, shell, env: { GIVEN: 'session' } })
      await say('mkdir sub; cd sub; kept=state; export OWN=state BASE=state')
      const spec = session.command(
        'echo $PWD $kept $OWN $GIVEN $BASE; test -t 0 && echo tty; kept=job; cd /; exit 3',
      )
      await say('kept=later')

      const jobs = createJobs({ runtime })
      const id = jobs.start('me', spec)
      expect(jobs.list('me')[0].argv.at(-1)).toMatch(/^echo \$PWD/)
      expect(await jobs.poll('me', id, { waitMs: 20_000, wakeOn: ['exit'] })).toMatchObject({
        exitCode: 3,
        stdout: `${dir}/sub state state session state\n`,
        stderr: '',
      })
      const terminal = await runtime.spawnTerminal({
        ...spec,
        cwd: dir,
        env: { OWN: 'own' },
        collect: { maxBytes: 999 },
      })
      expect(await seen(terminal.collected, 'tty')).toContain(`${dir} state own session state\r\n`)
      await terminal.done
      expect(await say('echo $PWD $kept')).toBe(`${dir}/sub later`)
    },
  )

  test.runIf(canConfine).for(posixShells)(
    'a confined session remembers, with no place to write: $path',
    async (shell) => {
      const dir = scratch()
      mkdirSync(`${dir}/open`)
      const { run, say } = await open({
        runtime: runtimeHere(),
        shell,
        cwd: dir,
        confine: { write: ['open'], network: 'deny' },
      })
      await say('cd open; kept=yes')
      expect(await say('echo $kept >file; cat file')).toBe('yes')
      expect((await run('echo >../file')).exitCode).not.toBe(0)
      expect(readdirSync(dir)).toEqual(['open'])
    },
  )
})

test('calls run in order, and one that is aborted while it waits does not wait', async () => {
  const { run, say } = await open()
  await say('mkfifo go')
  const controller = new AbortController()
  const calls = [
    run('<go; order=a'),
    run('order+=never', { signal: controller.signal }),
    run('order+=b; false', { check: true }),
  ]
  const last = say('echo ${order}c')
  const failed = failureOf(calls[2])
  controller.abort()
  const aborted = await calls[1]
  expect(aborted).toMatchObject({ cancelled: true })
  await runAlone({ argv: ['sh', '-c', '>go'], cwd: aborted.cwd })
  expect(await last).toBe('abc')
  expect(await failed).toMatchObject({
    code: 'COMMAND_FAILED',
    message: expect.stringContaining('order+=b; false'),
    result: { cwd: aborted.cwd },
  })
})

test('a call that is killed while it saves leaves the old state whole', async () => {
  const { run, say } = await open()
  await say('a=old z=old')
  const begin = `printf '\\0after\\0/\\n\\0\\0\\0\\0declare -- a="new"\\n' >&29`
  expect(await run(`a=new z=new; ${begin}; kill -KILL $$`)).toMatchObject({ signal: 'SIGKILL' })
  expect(await run(`a=new z=new; ${begin}; exec true`)).toMatchObject({ exitCode: 0 })
  for (let timeoutMs = 10; timeoutMs < 500; timeoutMs *= 2) {
    const { timedOut } = await run(`a=${timeoutMs}; printf -v m %1000000s; z=${timeoutMs}`, {
      timeoutMs,
      graceMs: 0,
    })
    const [a, z] = (await say('echo $a $z; unset m')).split(' ')
    expect([a === z, a === String(timeoutMs)]).toEqual([true, !timedOut])
  }
})

test('the state is in no file, command line or environment, so a killed host leaves none of it', async () => {
  const [cwd, TMPDIR] = [scratch(), scratch()]
  const host = startHost(
    `const session = await sk.createShellSession({ cwd: '${cwd}', graceMs: 50 })
    await session.run('secret=hunter$((1 + 1))')
    await session.run('echo $$; sleep 40; : script-text', { onOutput: (text) => console.log(text.trim()) })`,
    { env: { TMPDIR } },
  )
  const pid = await host.line()
  for (const name of ['cmdline', 'environ'])
    expect(readFileSync(`/proc/${pid}/${name}`, 'utf8')).not.toMatch(/hunter|script-text/)
  expect(readdirSync(TMPDIR)).toEqual([])
  host.child.kill('SIGKILL')
  await emptied(cwd)
})

test('limits apply to each call, and do not keep it from saving', async () => {
  const { run, say } = await open({ limits: { fileBytes: 0, openFiles: 20 }, treeLimits: { processes: 3 } })
  await say('kept=yes')
  expect(await run('kept=no; for i in 1 2 3 4; do sleep 40 & done; wait')).toMatchObject({
    endedBy: 'processes',
  })
  expect(await say('echo $kept; ulimit -n')).toBe('yes\n20')
})

test.runIf(isRoot()).for(posixShells)('a session can be that of another user: $path', async (shell) => {
  const { say } = await open({ shell, user: 'nobody' })
  await say('kept=$(id -un)')
  expect(await say('echo $kept')).toBe('nobody')
})

test('the state outlasts a lost link', async () => {
  const runtime = remoteRuntime()
  const { run, say } = await open({ runtime })
  await say('kept=yes')
  // The shell's ancestors are its keeper, the nursery and the far side's server.
  const lost = run(
    'kept=no; parent() { cut -d" " -f4 /proc/$1/stat; }; kill -KILL $(parent $(parent $PPID)); sleep 40',
  )
  expect((await failureOf(lost)).code).toBe('TRANSPORT_LOST')
  expect(await say('echo $kept')).toBe('yes')
})

test('bad input gets an error that names it', async () => {
  const { session, run, say, dir } = await open()
  for (const key of ['cwd', 'user', 'confine', 'argv'])
    expect((await failureOf(run(':', { [key]: 'x' }))).message).toContain(
      `options.${key} belongs to the session`,
    )
  expect((await failureOf(run(':', { timeout: 1 }))).message).toContain("unknown key 'timeout'")
  const { message } = await failureOf(run(':', { terminal: true }))
  expect([message.includes('maxBytes'), /\b(argv|cwd|user|confine)\b/.test(message)]).toEqual([true, false])
  expect(() => session.command(':', { remember: 1 })).toThrow('options.remember must be a boolean')
  expect(() =>
    spawn({ ...session.command(':', { remember: true }), stdio: { extra: { 29: 'pipe' } } }),
  ).toThrow(/extra\[29\] is taken/)
  expect((await failureOf(run('a\0'))).message).toContain('NUL')
  expect((await failureOf(run(1))).code).toBe('ERR_INVALID_ARG_TYPE')
  expect(() => spawn({ ...session.command(':'), stdio: { extra: { 28: 'pipe' } } })).toThrow(
    /extra\[28\] is taken/,
  )
  const alone = await runAlone({ argv: session.command('touch never').argv, cwd: dir })
  expect([alone.exitCode, await say('ls')]).toEqual([126, ''])

  const create = async (options) => failureOf(createShellSession(options))
  rmSync(dir, { recursive: true })
  expect(await create({ cwd: dir })).toMatchObject({ code: 'ENOENT', path: dir })
  expect((await create({ profile: 'yes' })).message).toContain('profile must be a boolean')
  expect((await create({ profiles: true })).message).toMatch(/unknown key 'profiles'.*shell, profile/)
  expect((await create({ shell: 'bash' })).message).toContain('shell must be')
  expect((await create({ shell: { path: '/bin/false', kind: 'bash' } })).message).toContain(
    '/bin/false did not run',
  )
  expect((await create({ shell: { path: 'cmd', kind: 'cmd' } })).code).toBe('UNSUPPORTED')
})

test.for(everyHost)(
  'a session is loaded at its first use, and holds no host open: $name',
  async ({ path }) => {
    const script = `import { createRequire } from 'node:module'
    const isLoaded = () => Object.keys(createRequire(import.meta.url).cache).some((file) => file.endsWith('shell.cjs'))
    const before = isLoaded()
    const session = await sk.createShellSession({ graceMs: 0 })
    await session.run('kept=yes; sleep 40 >/dev/null 2>&1 &')
    console.log(JSON.stringify([before, isLoaded(), (await session.run('echo $kept')).stdout]))`
    expect(await inHost(script, { path })).toEqual([false, true, 'yes\n'])
  },
)

test('a runtime that is disposed of while a session starts is named as the cause', async () => {
  const [runtime, cwd] = [ownRuntime(), scratch()]
  const starting = failureOf(
    runtime.createShellSession({ cwd, env: { BASH_ENV: write(cwd, 'rc', 'sleep 40') } }),
  )
  await sleepersIn(cwd, 1)
  await runtime.dispose()
  expect((await starting).code).toBe('DISPOSED')
})

test.runIf(canConfine)("a session's memory limit bounds its private /tmp", async () => {
  const { say } = await open({ cwd: '/', confine: { tmp: 'private' }, treeLimits: { memoryBytes: 32 << 20 } })
  expect(await say('echo $(($(stat -f -c "%b * %S" /tmp) >> 20))')).toBe('32')
})

test.runIf(canConfine)("other commands can join a session's confinement", async () => {
  const { session, say } = await open({ cwd: '/', confine: { tmp: 'private' } })
  await say('echo shared >/tmp/note')
  const spec = { argv: ['cat', '/tmp/note'], cwd: '/', confine: session.confinement }
  expect((await runAlone(spec)).stdout).toBe('shared\n')
  const guest = await open({ cwd: '/', confine: session.confinement })
  expect(guest.session.confinement).toBe(session.confinement)
  await guest.session.dispose()
  expect(await say('cat /tmp/note')).toBe('shared')
  await session.dispose()
  expect((await failureOf(runAlone(spec))).code).toBe('DISPOSED')
  expect((await open()).session.confinement).toBeUndefined()
})

test.runIf(canConfine)(
  'a workspace that the host has made anew gives an error that names the cause',
  async () => {
    const cwd = scratch()
    const { run } = await open({ cwd, confine: { write: [cwd], tmp: 'private' } })
    rmSync(cwd, { recursive: true })
    mkdirSync(cwd)
    expect(await failureOf(run('touch file'))).toMatchObject({
      code: 'ESTALE',
      message: expect.stringContaining(cwd),
    })
  },
)
