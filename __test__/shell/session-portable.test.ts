// Shell sessions in every shell of this system. The benches give the paths of their PowerShell and Git Bash.

import { mkdirSync, readdirSync, readFileSync, rmdirSync } from 'node:fs'
import { join } from 'node:path'
import { createJobs, resolveExecutable, resolveShell, run as runAlone } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import { isWine } from '../support/actors.ts'
import { eventually, scratch, startHost, write } from '../support/index.ts'
import { open, remoteRuntime, withoutWineWarning } from '../support/sessions.ts'

const isWindows = process.platform === 'win32'
const isRealWindows = isWindows && !isWine
const { SPAWNKEEP_TEST_PWSH, SPAWNKEEP_TEST_BASH, ComSpec } = process.env

const find = (name) => resolveExecutable(name).catch(() => undefined)
const gitBash = isRealWindows ? await resolveShell() : undefined

const PATHS = {
  powershell: isRealWindows ? [await find('pwsh'), await find('powershell')] : [SPAWNKEEP_TEST_PWSH],
  cmd: [isWindows && ComSpec],
  bash: [isWindows ? (SPAWNKEEP_TEST_BASH ?? (gitBash?.kind === 'bash' && gitBash.path)) : '/bin/bash'],
  zsh: [!isWindows && (await find('zsh'))],
  sh: [!isWindows && '/bin/sh'],
}

const SHELLS = [
  {
    kinds: ['powershell'],
    set: (name, value) => `$env:${name} = '${value}'`,
    unset: (name) => `Remove-Item env:${name}`,
    get: (name) => `$env:${name}`,
    cd: (name) => `Set-Location -LiteralPath '${name}'`,
    show: (text) => `"${text}"`,
    hang: 'Start-Sleep 40',
  },
  {
    kinds: ['cmd'],
    set: (name, value) => `set "${name}=${value}"`,
    unset: (name) => `set ${name}=`,
    get: (name) => `%${name}%`,
    cd: (name) => `cd "${name}"`,
    show: (text) => `echo ${text}`,
    hang: `"${process.execPath}" -e "setTimeout(() => {}, 40000)"`,
  },
  {
    kinds: ['bash', 'zsh', 'sh'],
    set: (name, value) => `export ${name}='${value}'`,
    unset: (name) => `unset ${name}`,
    get: (name) => `\${${name}}`,
    cd: (name) => `cd '${name}'`,
    show: (text) => `echo "${text}"`,
    hang: isWindows ? 'while ((SECONDS < 40)); do :; done' : 'sleep 40',
  },
].flatMap(({ kinds, ...words }) =>
  kinds.flatMap((kind) => PATHS[kind].filter(Boolean).map((path) => ({ shell: { kind, path }, ...words }))),
)

test.runIf(process.env.CI && !isWine)('CI has every shell that its system comes with', () => {
  const kinds = isWindows ? ['powershell', 'powershell', 'cmd', 'bash'] : ['bash', 'zsh', 'sh']
  expect(SHELLS.map(({ shell }) => shell.kind).slice(-kinds.length)).toEqual(kinds)
})

describe.for(SHELLS)('$shell.kind ($shell.path)', ({ shell, set, unset, get, cd, show, hang }) => {
  test('the directory and the environment last, however the script exits', async () => {
    const { session, run, say, dir } = await open({ shell, env: { GIVEN: 'session' } })
    const sub = join(dir, 'a [b] & c')
    mkdirSync(sub)
    expect(session.cwd).toBe(dir)
    const script = [
      cd('a [b] & c'),
      set('KEPT', 'two words'),
      unset('GIVEN'),
      show('bye'),
      'exit 3',
      show('no'),
    ]
    const result = await run(script.join('\n'))
    expect([result.exitCode, result.stdout.trim(), withoutWineWarning(result.stderr), result.cwd]).toEqual([
      3,
      'bye',
      '',
      sub,
    ])

    const both = show(`[${get('KEPT')}][${get('GIVEN')}]`)
    expect(await say(both, { env: { KEPT: 'call', GIVEN: 'call' } })).toBe('[call][call]')
    expect(await run(`${set('KEPT', 'no')}\n${hang}`, { timeoutMs: 1500 })).toMatchObject({ timedOut: true })
    expect((await runAlone(session.command(`${both}\n${set('KEPT', 'no')}`))).stdout.trim()).toBe(
      '[two words][]',
    )

    rmdirSync(sub)
    await expect(runAlone(session.command(both))).rejects.toMatchObject({ code: 'ENOENT' })
    const moved = await run(both)
    expect([moved.stdout.trim(), moved.cwd, moved.lostCwd]).toEqual(['[two words][]', dir, sub])
  })

  test.for(process.platform === 'linux' ? ['here', 'on a far side'] : ['here'])(
    "a remembered job's changes last, unless it is still running at the next call: %s",
    async (where) => {
      const runtime = where === 'here' ? undefined : remoteRuntime()
      const { session, say, dir } = await open({ shell, runtime })
      await using jobs = createJobs({ runtime })
      const start = (...lines) => jobs.start('me', session.command(lines.join('\n'), { remember: true }))
      mkdirSync(join(dir, 'sub'))
      const quick = await jobs.poll('me', start(cd('sub'), set('KEPT', 'yes'), 'exit 3'), { waitMs: 25_000 })
      expect([quick.exitCode, session.cwd]).toEqual([3, join(dir, 'sub')])

      const slow = start(set('KEPT', 'no'), show('up'), hang)
      expect(await jobs.poll('me', slow, { waitMs: 25_000, until: 'up' })).toMatchObject({ matched: true })
      expect(await say(show(get('KEPT')))).toBe('yes')
      await jobs.stop('me', slow)
      expect(await say(show(get('KEPT')))).toBe('yes')
    },
  )

  test.runIf(shell.kind === 'powershell')(".NET's functions start from the session's directory", async () => {
    const { say, dir } = await open({ shell })
    write(dir, 'note', 'found')
    expect(await say("[IO.File]::ReadAllText('note')")).toBe('found')
  })

  test.runIf(shell.kind === 'powershell')('a script file runs, as npm.ps1 must', async () => {
    const { say, dir } = await open({ shell })
    write(dir, 'tool.ps1', "'ran'")
    expect(await say('./tool.ps1')).toBe('ran')
  })

  test.runIf(shell.kind === 'cmd')('the lines after a batch file run, and its changes last', async () => {
    const { run, say, dir } = await open({ shell })
    write(dir, 'tool.cmd', '@echo tool %1\r\n@set FROM_TOOL=%1\r\n@exit /b 0\r\n')
    const { stdout, exitCode } = await run('tool one\nif exist tool.cmd tool.cmd two\necho end\nexit 4')
    expect([stdout.trim().split(/\s*\n/), exitCode]).toEqual([['tool one', 'tool two', 'end'], 4])
    expect(await say('echo %FROM_TOOL%')).toBe('two')
  })

  test('a script may be longer than any command line, and a failure is its exit code', async () => {
    const { run, say } = await open({ shell })
    const comment = `${shell.kind === 'cmd' ? 'rem' : '#'} ${'x'.repeat(1000)}\n`
    expect(await say(comment.repeat(200) + show('end'))).toBe('end')
    if (shell.kind !== 'bash') expect((await run('no-such-program')).exitCode).toBeGreaterThan(0)
    expect(await say('')).toBe('')
  })

  test("with a profile, the session's env wins and its PATH comes first", async ({ skip }) => {
    skip(isWine && shell.kind === 'bash', 'reading a profile forks, which MSYS2 cannot do under Wine')
    const [HOME, tools] = [scratch(), scratch()]
    mkdirSync(`${HOME}/.config/powershell`, { recursive: true })
    const profile = [show('hello'), set('WHO', 'profile'), set('OWN', 'profile')].join('\n')
    write(HOME, '.config/powershell/profile.ps1', profile)
    write(HOME, { zsh: '.zshrc', sh: '.profile' }[shell.kind] ?? '.bashrc', profile)
    const env = {
      HOME,
      XDG_CONFIG_HOME: undefined,
      ZDOTDIR: undefined,
      WHO: 'session',
      PATH: isWindows ? tools : `${tools}:/usr/bin`,
    }
    const { say } = await open({ shell, profile: true, env })
    // On Windows, these two shells read no file in HOME.
    const own = isWindows && shell.kind !== 'bash' ? '' : 'profile'
    expect(await say(show(`[${get('WHO')}][${get('OWN')}]`))).toBe(`[session][${own}]`)
    expect((await say(show(get('PATH')))).split(/;|:(?!\\)/)[0].slice(-8)).toBe(tools.slice(-8))
  })

  test.runIf(isWindows)('the files of a call go with it, and with a host that is killed', async () => {
    const TEMP = scratch()
    const host = startHost(
      `const session = await sk.createShellSession({ shell: ${JSON.stringify(shell)} })
      await session.run(${JSON.stringify(set('SECRET', 'hunter2'))})
      await session.run(${JSON.stringify(`${show('up')}\n${hang}`)}, { onOutput: (text) => /^up/.test(text) && console.log('up') })`,
      { env: { TEMP, TMP: TEMP } },
    )
    await host.line()
    const files = () => readdirSync(TEMP, { recursive: true }).filter((name) => name.includes('.cmd'))
    expect(files()).toHaveLength(2)
    expect(
      files()
        .map((name) => readFileSync(join(TEMP, name), 'utf8'))
        .join(),
    ).toContain('hunter2')
    host.child.kill('SIGKILL')
    await eventually(() => expect(files()).toEqual([]))
  })
})

test.runIf(SPAWNKEEP_TEST_PWSH && !isWindows)(
  'powershell gives its own errors and tables, on a far side too',
  async () => {
    const { run, say } = await open({
      shell: SHELLS[0].shell,
      runtime: remoteRuntime(),
      env: { NO_COLOR: '1' },
    })
    expect((await run("$env:A = \"é’`n'\"\n\nthrow 'why'")).stderr).toMatch(/3 \|.*why/s)
    expect(await say('$env:A; [pscustomobject]@{ Name = 1 }')).toMatch(/^é’\n'\n\s*Name\n-+\n\s+1/)
    expect((await run("no-such-program; 'on'")).stdout).toBe('on\n')
    expect(await run("sh -c 'exit 7'")).toMatchObject({ exitCode: 7 })
    expect(await run("'unclosed")).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('terminator'),
    })
    expect(await say('cat', { input: 'given\n' })).toBe('given')
  },
)
