// What the broker makes of calls on files. The policy's own suites also run on it, with `SPAWNKEEP_CONFINEMENT=broker`.

import { copyFileSync, readdirSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { describeBroker } from '../support/broker.ts'
import { REPOSITORY } from '../support/home.ts'
import { bash, failureOf, repository } from '../support/index.ts'

describeBroker('the broker', ({ home, runtime, outside, inside, project }) => {
  const say = async (...call) => (await inside(...call)).stdout

  async function session(cwd) {
    const confine = await runtime.workspacePolicy(cwd)
    const opened = await runtime.createShellSession({ cwd, confine })
    onTestFinished(() => opened.dispose())
    return opened
  }

  test('is chosen by itself, and offers every key but the two that need mounts', async () => {
    const { confinement, confine } = await runtime.capabilities()
    const missing = Object.keys(confine).filter((key) => !confine[key] && key !== 'signals')
    expect([confinement, missing]).toEqual(['broker', ['overlay', 'tmp']])
    for (const [key, rules] of Object.entries({ tmp: 'private', overlay: [home] })) {
      expect(await failureOf(runtime.run({ argv: ['true'], confine: { [key]: rules } }))).toMatchObject({
        code: 'UNSUPPORTED',
        message: expect.stringMatching(`^confine.${key}: .* an administrator could`),
      })
    }
  })

  test('a named pipe has no reader once the one that waited has been killed', async () => {
    const script = 'mkfifo pipe; timeout 0.2 cat pipe; echo lost | dd of=pipe oflag=nonblock 2>&1'
    expect(await say(script, await project())).toContain('No such device or address')
  })

  test('gives each ordinary call the result that the kernel would', async () => {
    const results = []
    for (const isConfined of [false, true]) {
      const cwd = await project()
      copyFileSync(`${repository}__test__/fixtures/ordinary-calls.py`, `${cwd}/calls.py`)
      const confine = isConfined ? await runtime.workspacePolicy(cwd) : undefined
      const { stdout, stderr } = await runtime.run({
        argv: ['python3', '-u', 'calls.py'],
        cwd,
        confine,
        timeoutMs: 200_000,
      })
      results.push(stdout + stderr)
    }
    expect(results[0]).toMatch(/\(1, 'lo'\)\n$/)
    expect(results[1]).toBe(results[0])
  })

  test('lets no change of any kind reach a protected place, by its path or by a descriptor', async () => {
    const root = await project(`${REPOSITORY} mkdir -p api/deep; echo DUMMY >api/deep/.env`)
    const script = `import os, sys
for path in sys.argv[1:]:
  for name, change in dict(
    write=lambda: os.open(path, os.O_WRONLY), empty=lambda: os.open(path, os.O_TRUNC), truncate=lambda: os.truncate(path, 0),
    reopen=lambda: os.open(f'/proc/self/fd/{os.open(path, os.O_PATH)}', os.O_WRONLY),
    chmod=lambda: os.chmod(path, 0o666), chown=lambda: os.chown(path, os.getuid(), -1), utime=lambda: os.utime(path),
    fchmod=lambda: os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o666),
    attribute=lambda: os.setxattr(path, 'system.posix_acl_access', b''),
    link=lambda: os.link(path, 'second'), replace=lambda: os.replace(os.symlink('a', 'new') or 'new', path),
    move=lambda: os.rename(path, 'moved'), remove=lambda: os.unlink(path),
  ).items():
    try: change(); print(path, name)
    except OSError: pass
    for made in 'new', 'second', 'moved':
      if os.path.lexists(made): os.unlink(made)`
    const paths = ['api/deep/.env', '.git/config', `${home}/.ssh/id`, `${home}/.gitconfig`, 'a']
    const confine = await runtime.workspacePolicy(root)
    const { stdout } = await runtime.run({ argv: ['python3', '-c', script, ...paths], cwd: root, confine })
    const changes = 'write empty truncate reopen chmod chown utime fchmod attribute link replace move'
    expect(stdout.trim().split('\n')).toEqual(changes.split(' ').map((name) => `a ${name}`))
    const moves = 'mv api node_modules || mv api/deep top || { chmod 0 api/deep; mv api other; } || echo held'
    expect(await say(`${moves}; chmod 700 api/deep; chattr +d .git/config || echo refused`, root)).toBe(
      'held\nrefused\n',
    )
  })

  test("shows a running command what the user's editor has saved, and hides a new secret at once", async () => {
    const cwd = await project('echo old | tee page .env >/dev/null; mkdir src')
    const script = `import os, sys
held = os.open('.env', os.O_PATH); print('up', flush=True); sys.stdin.read()
print([open(path).read() for path in ('page', 'new', 'src/new', '.env', 'src/.env.local', 'backup', f'/proc/self/fd/{held}')])`
    const server = runtime.spawn({
      argv: ['python3', '-c', script],
      cwd,
      confine: await runtime.workspacePolicy(cwd),
      stdio: { stdin: 'pipe', stdout: { maxBytes: 999 } },
    })
    onTestFinished(() => server[Symbol.asyncDispose]())
    await server.waitFor({ output: 'up' })
    await outside(
      'mv .env backup; for to in page new src/new .env src/.env.local; do printf saved >.swap; mv .swap $to; done',
      cwd,
    )
    server.stdin.end()
    await server.done
    expect(server.collected.stdout.snapshot().text).toBe("up\n['saved', 'saved', 'saved', '', '', '', '']\n")
  })

  test("never makes the user's git miss a change to a tracked secret, even one of the same size", async () => {
    const root =
      await project(`${REPOSITORY} echo first >.env; touch -d '1 hour ago' .env; git add .env; git commit -qm env
      echo DUMMY >.env; touch -d '1 minute ago' .env`)
    const script = 'cat .env; git status -s; git add -A && echo more >>a && git commit -qam all'
    expect(await say(script, root, { git: 'commit' })).toBe('first\n')
    expect(await outside('git status -s; git show :.env', root)).toBe(' M .env\nfirst\n')
  })

  test('takes a protected name in any letter case for that name', async () => {
    const root = await project(`${REPOSITORY} echo DUMMY >.ENV`)
    expect(await say('cat .ENV; mkdir .GIT || echo refused', root)).toBe('refused\n')
  })

  test('runs a new program from anywhere in the workspace, and no hidden one', async () => {
    const root = await project('mkdir private; cp /bin/echo ~/Documents/tool')
    const fresh = 'mkdir -p new; cp /bin/echo new/a; cp /bin/echo $TMPDIR/b; new/a one; $TMPDIR/b two'
    const hidden = '~/Documents/tool outer; private/tool inner'
    const confine = await runtime.createConfinement(
      await runtime.workspacePolicy(root, { hide: ['private'] }),
    )
    onTestFinished(() => confine.dispose())
    const run = async (script) => (await runtime.run({ argv: bash(script), cwd: root, confine })).stdout
    expect(await run(`${fresh}; ${hidden}`)).toBe('one\ntwo\n')
    await outside('cp /bin/echo private/tool', root)
    expect(await outside(hidden, root)).toBe('outer\ninner\n')
    expect(await run(`${fresh}; ${hidden}`)).toBe('one\ntwo\n')
    expect(await say(`${fresh}; ${hidden}`, root, { hide: ['private'] })).toBe('one\ntwo\n')
  })

  test("opens no private file of an outsider, of the keeper or of the broker's own thread", async () => {
    const root = await project()
    const outsider = runtime.spawn({ argv: ['sleep', '25'], cwd: `${home}/.ssh`, env: { MARK: 'DUMMY' } })
    onTestFinished(() => outsider[Symbol.asyncDispose]())
    const script = `sleep 25 & own=$!; for pid in ${await outsider.started} $(ls /proc/$PPID/task) $own; do
        for file in stat environ mem fd/0 cwd/. root/etc/passwd; do : </proc/$pid/$file && printf "$file "; done; echo
      done; kill $own`
    const expected = `${'stat \n'.repeat(3)}stat environ mem fd/0 cwd/. root/etc/passwd \n`
    expect(await say(script, root)).toBe(expected)
    expect((await (await session(root)).run(script)).stdout).toBe(expected)
  })

  test('refuses the calls that would go around it', async () => {
    const script = `import ctypes, errno, resource
libc = ctypes.CDLL(None, use_errno=True)
seccomp = {'x86_64': 317, 'aarch64': 277}[__import__('platform').machine()]
for call in (seccomp, 1, 8, 0), (437, -100, b'.env', 0, 0), (463, -100, b'.env', 0, 0, 0, 0), (428, -100, b'.', 1):
  libc.syscall(*call); print(errno.errorcode[ctypes.get_errno()])
libc.prctl(4, 0); print(open('a').read().strip(), resource.getrlimit(resource.RLIMIT_CORE))`
    const cwd = await project(REPOSITORY)
    const confine = await runtime.workspacePolicy(cwd)
    const { stdout } = await runtime.run({ argv: ['python3', '-c', script], cwd, confine })
    expect(stdout).toBe('EBUSY\nENOSYS\nENOSYS\nEPERM\na (0, 0)\n')
  })

  test.for(['dash', 'bash', 'zsh'])('a job that ends fails no call of %s', async (shell) => {
    const script = `for round in $(seq 200); do : & for turn in $(seq 10); do
      test -f a && test -r a && set -- * && test "$1" = a || echo wrong; done; done; wait; echo ended`
    const cwd = await project(REPOSITORY)
    const confine = await runtime.workspacePolicy(cwd)
    expect((await runtime.run({ argv: [shell, '-c', script], cwd, confine })).stdout).toBe('ended\n')
  })

  test('keeps to the limits of the command, and to the files that it was given', async () => {
    const [cwd, log] = [await project(), `${home}/Documents/log`]
    const handle = runtime.spawn({
      argv: bash(`echo one; echo two >/dev/stdout; touch a; perl -e 'truncate "a", 9999 or die "$!\n"'`),
      cwd,
      confine: await runtime.workspacePolicy(cwd),
      limits: { fileBytes: 999 },
      stdio: { stdout: { file: log }, stderr: { maxBytes: 99 } },
    })
    await handle.done
    const stderr = handle.collected.stderr.snapshot().text
    expect([await outside(`cat ${log}`), stderr]).toEqual(['one\ntwo\n', 'File too large\n'])
  })

  test("makes a session's files obey its rules, and leaves nothing of its own in the workspace", async () => {
    const root = await project(`${REPOSITORY} echo DUMMY >.env`)
    const { files } = await session(root)
    const hidden = [files.readFile('.env'), files.writeFile('.env', 'new'), files.rm('.env')]
    hidden.push(
      files.readFile(`${home}/.ssh/id`),
      files.readFile(`${home}/.ssh/none`),
      files.readdir(`${home}/.ssh`),
    )
    for (const { message } of await Promise.all(hidden.map(failureOf)))
      expect(message).toMatch(/^EACCES: the confinement hides it/)
    expect((await failureOf(files.writeFile('.git/config', 'new'))).code).toBe('EROFS')
    await files.writeFile('a', 'new', 'utf8')
    expect([await files.readFile('a', 'utf8'), readdirSync(root)]).toEqual(['new', ['.env', '.git', 'a']])
  })
})
