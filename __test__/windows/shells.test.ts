// Git Bash and cmd. In the bench, bash is MSYS2's, which has only its builtins.

import { copyFileSync, mkdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { resolveShell, run, spawn } from 'spawnkeep'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { actor, node } from '../support/actors.ts'
import { failureOf, scratch, write } from '../support/index.ts'

/** Longer than a test may take, so a test that waits for it fails. */
const FOREVER = 600_000

afterEach(() => vi.unstubAllEnvs())

function shellAt(path) {
  vi.stubEnv('SHELL', path)
  return resolveShell({ prefer: 'user' })
}

describe('bash', () => {
  const bash = () =>
    process.env.SPAWNKEEP_TEST_BASH ? shellAt(process.env.SPAWNKEEP_TEST_BASH) : resolveShell()
  const inBash = async (script, spec) => run({ ...(await bash()).command(script), ...spec })

  /** Has bash replace itself with a native program, as it does for the last command of a script. */
  async function under(argv, spec) {
    const env = Object.fromEntries(argv.map((word, index) => [`WORD${index}`, word]))
    const words = Object.keys(env).map((name) => `"$${name}"`)
    return { ...(await bash()).command(`exec ${words.join(' ')}`), env, ...spec }
  }
  async function started(spec) {
    const handle = spawn({ ...spec, stdio: { stdin: 'pipe', stdout: { maxBytes: 99 } }, graceMs: FOREVER })
    await handle.waitFor({ output: 'up' })
    return handle
  }

  test("a script gives UTF-8, its backslashes and a program's exit code", async () => {
    expect((await inBash(`printf %s 'é😀 \\\\ \\"'`)).stdout).toBe('é😀 \\\\ \\"')
    expect((await run(await under(actor('process.exit(7)')))).exitCode).toBe(7)
  })

  test('a long script runs whole, and one that cannot is refused', async () => {
    const text = 'é"😀\\'.repeat(2500)
    const script = `text='${text}'\nprintf %s "$text $# $LINENO"; exit 7`
    expect(await inBash(script)).toMatchObject({ stdout: `${text} 0 2`, exitCode: 7 })
    expect((await failureOf(inBash(`# ${'x'.repeat(40_000)}`))).code).toBe('E2BIG')
  })

  test('arguments stay data', async () => {
    const cwd = scratch()
    write(cwd, 'list', 'other words')
    const words = [
      '*',
      'lis?',
      '[l]ist',
      'HEAD@{1}',
      '{a,b}',
      "it's",
      '~',
      '@list',
      '(a\\b)',
      '',
      'a\rb',
      'é *',
    ]
    words.push('\\\\host\\a b\\', 'C:\\a b\\c', 'say "x\\"', `${'x'.repeat(8185)}*`, 'y'.repeat(9000))
    const argv = [(await bash()).path, '-c', 'printf "%s|" "$@"', 'bash']
    expect((await run({ argv: [...argv, ...words], cwd })).stdout.split('|')).toEqual([...words, ''])
    expect(await failureOf(run({ argv: [...argv, `${'x'.repeat(8186)}*`] }))).toMatchObject({
      code: 'E2BIG',
      message: expect.stringMatching(/^argv\[4\] .*8186/),
    })
  })

  test.for(['the same file', 'stdout'])('output is appended, with stderr going to %s', async (kind) => {
    const stdout = { file: write(scratch(), 'log', 'one\n'), append: true }
    const stdio = { stdout, stderr: kind === 'stdout' ? kind : stdout }
    await spawn({ ...(await bash()).command('echo two; echo three >&2; echo four'), stdio }).done
    // Under Wine, bash starts with a warning about the version of Windows.
    expect(readFileSync(stdout.file, 'utf8').replace(/Cygwin WARNING:[^]*?\n\n/, '')).toBe(
      'one\ntwo\nthree\nfour\n',
    )
  })

  test('a program under it hears terminate(), and its exit code comes back', async () => {
    const handle = await started(
      await under(actor("onStop(() => process.exit(3)); print('up'); await sleep(50_000)")),
    )
    handle.terminate()
    expect(await handle.done).toEqual({ exitCode: 3, signal: null })
  })

  test('a script of its own does not sit out the grace', async () => {
    const handle = await started((await bash()).command('echo up; read -t 50'))
    handle.terminate()
    expect(await handle.done).toEqual({ exitCode: null, signal: 'SIGTERM' })
  })

  test("a host that it has started can still ask that host's commands to stop", async () => {
    const inner = actor("onStop(() => process.exit(3)); print('up'); await sleep(50_000)")
    const host = `const handle = require('spawnkeep').spawn({ argv: ${JSON.stringify(inner)}, graceMs: 20_000 })
      handle.stdout.once('data', () => handle.terminate())
      handle.done.then((outcome) => console.log(JSON.stringify(outcome)))`
    const { stdout } = await run(await under([node, write(scratch(), 'host.cjs', host)]))
    expect(JSON.parse(stdout)).toEqual({ exitCode: 3, signal: null })
  })

  test("it is found behind Scoop's shim for git", async () => {
    const scoop = scratch()
    for (const [folder, name] of [
      ['shims', 'git.exe'],
      ['apps/git/current/bin', 'bash.exe'],
    ]) {
      mkdirSync(join(scoop, folder), { recursive: true })
      copyFileSync(process.env.ComSpec, join(scoop, folder, name))
    }
    vi.stubEnv('PATH', join(scoop, 'shims'))
    expect((await resolveShell()).path).toBe(join(scoop, 'apps/git/current/bin/bash.exe'))
  })
})

describe('cmd', () => {
  const inCmd = async (script, spec) =>
    run({ ...(await shellAt(process.env.ComSpec)).command(script), ...spec })

  test("a script gives UTF-8 and a program's exit code, and leaves stdin to the program", async () => {
    const script = `echo é日本& "${node}" -e "process.stdin.pipe(process.stdout); process.exitCode = 7"`
    expect(await inCmd(script, { input: 'in' })).toMatchObject({ stdout: 'é日本\r\nin', exitCode: 7 })
  })

  test('a script is read once, as if cmd had been given it directly', async () => {
    const env = { ONE: '%TWO%', TWO: 'a-b' }
    const scripts = [
      'echo %ONE% %TWO:-=+% 100%',
      'echo "a & b" ^& (c) ^^ !TWO!',
      '(echo a& echo b) >nul && exit 4',
    ]
    for (const script of [...scripts, `echo ${'()'.repeat(2500)}`]) {
      const argv = [process.env.ComSpec, '/d', '/s', '/c', `"${script}"`]
      const { stdout, exitCode } = await run({ argv, env, windowsVerbatimArguments: true })
      expect(await inCmd(script, { env })).toMatchObject({ stdout, exitCode })
    }
  })
})
