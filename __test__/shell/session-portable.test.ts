// Shell sessions in PowerShell, cmd and Git Bash. The benches give the paths of the first and the last.

import { mkdirSync, readdirSync, readFileSync, rmdirSync } from 'node:fs'
import { join } from 'node:path'
import { run as runAlone } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import { isWine } from '../support/actors.ts'
import { eventually, scratch, startHost, write } from '../support/index.ts'
import { open, remoteRuntime, withoutWineWarning } from '../support/sessions.ts'

const isWindows = process.platform === 'win32'
const { SPAWNKEEP_TEST_PWSH, SPAWNKEEP_TEST_BASH, ComSpec } = process.env

const SHELLS = [
  {
    shell: { kind: 'powershell', path: SPAWNKEEP_TEST_PWSH },
    set: (name, value) => `$env:${name} = '${value}'`,
    unset: (name) => `Remove-Item env:${name}`,
    get: (name) => `$env:${name}`,
    cd: (name) => `Set-Location -LiteralPath '${name}'`,
    show: (text) => `"${text}"`,
    hang: 'Start-Sleep 40',
  },
  {
    shell: { kind: 'cmd', path: isWindows && ComSpec },
    set: (name, value) => `set "${name}=${value}"`,
    unset: (name) => `set ${name}=`,
    get: (name) => `%${name}%`,
    cd: (name) => `cd "${name}"`,
    show: (text) => `echo ${text}`,
    hang: `"${process.execPath}" -e "setTimeout(() => {}, 40000)"`,
  },
  {
    shell: { kind: 'bash', path: isWindows ? SPAWNKEEP_TEST_BASH : '/bin/bash' },
    set: (name, value) => `export ${name}='${value}'`,
    unset: (name) => `unset ${name}`,
    get: (name) => `\${${name}}`,
    cd: (name) => `cd '${name}'`,
    show: (text) => `echo "${text}"`,
    hang: 'while ((SECONDS < 40)); do :; done',
  },
].filter(({ shell }) => shell.path)

describe.for(SHELLS)('$shell.kind', ({ shell, set, unset, get, cd, show, hang }) => {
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
    const moved = await run(both)
    expect([moved.stdout.trim(), moved.cwd, moved.lostCwd]).toEqual(['[two words][]', dir, sub])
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
    write(HOME, '.bashrc', profile)
    const env = {
      HOME,
      XDG_CONFIG_HOME: undefined,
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
