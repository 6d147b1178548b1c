// How a program is found on Windows, and what reaches it.

import { copyFileSync, existsSync, mkdirSync } from 'node:fs'
import { constants } from 'node:os'
import { join, toNamespacedPath } from 'node:path'
import { resolveExecutable, run, spawn } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import { actor, isWine, node } from '../support/actors.ts'
import { failureOf, scratch, write } from '../support/index.ts'

const printed = async (spec) => JSON.parse((await run(spec)).stdout)
const ECHO = actor('print(JSON.stringify(args))')

/** A folder with a program called `tool`, installed in the way that npm installs itself. */
function shimmed(name = 'bin') {
  const dir = join(scratch(), name)
  mkdirSync(dir)
  write(dir, 'tool', '#!/bin/sh\n')
  write(dir, 'tool.js', 'console.log(JSON.stringify(process.argv.slice(2))); process.exitCode = 3')
  write(dir, 'tool.cmd', `@ECHO off\r\n"${node}" "%~dp0tool.js" %*\r\n`)
  return dir
}

describe('arguments', () => {
  test('spaces, quotes, backslashes and text of any script arrive exactly', async () => {
    const words = [
      'a b',
      '"',
      '""',
      '\\',
      'a b\\',
      '\\\\"',
      'x\\"y z',
      '\t',
      '',
      '日本語',
      'é😀',
      '^&|<>%PATH%',
    ]
    expect(await printed({ argv: [...ECHO, ...words] })).toEqual(words)
  })

  test('windowsVerbatimArguments leaves the quoting to the caller', async () => {
    const [, file] = ECHO
    const argv = [node, `"${file}"`, 'print(JSON.stringify(args))', '"a b" c', 'd']
    expect(await printed({ argv, windowsVerbatimArguments: true })).toEqual(['a b', 'c', 'd'])
    const line = ['cmd', '/d', '/s', '/c', '"echo "one two"& exit 5"']
    expect(await run({ argv: line, windowsVerbatimArguments: true })).toMatchObject({
      stdout: '"one two"\r\n',
      exitCode: 5,
    })
  })

  test('a line that is too long names the argument and the limit', async () => {
    expect((await printed({ argv: [...ECHO, 'x'.repeat(32_000)] }))[0]).toHaveLength(32_000)
    expect(await failureOf(run({ argv: [node, 'a', 'x'.repeat(33_000)] }))).toMatchObject({
      code: 'E2BIG',
      message: expect.stringMatching(/too long.*32766.*argv\[2\], with 33000/),
    })
  })
})

describe('batch files', () => {
  test('a shim is found through PATHEXT, and passes on arguments and the exit code', async () => {
    const words = [
      'test',
      '--name=a b',
      '',
      'x&echo>pwned',
      '"&echo>pwned&"',
      'a|b',
      '(^)',
      '!PATH!',
      'dir\\',
      'é',
    ]
    const cwd = scratch()
    const result = await run({ argv: ['tool', ...words], cwd, env: { PATH: shimmed('a & b') } })
    expect([JSON.parse(result.stdout), result.exitCode, existsSync(`${cwd}/pwned`)]).toEqual([
      words,
      3,
      false,
    ])
  })

  test('a percent sign stays one', async () => {
    const words = ['%PATH%', '100%', '%cd%', '%%']
    expect(await printed({ argv: [join(shimmed(), 'tool.cmd'), ...words] })).toEqual(words)
  })

  test.for(['tool', 'tool.CMD', 'tool.cmd. .'])('a line break is refused, for %s', async (name) => {
    const cwd = scratch()
    expect(await failureOf(run({ argv: [join(shimmed(), name), 'ok', 'a\necho>pwned'], cwd }))).toMatchObject(
      {
        code: 'EINVAL',
        message: expect.stringMatching(/^argv\[2\] holds a line break/),
      },
    )
    expect(existsSync(`${cwd}/pwned`)).toBe(false)
  })

  test('a directory that cmd cannot work in is refused, and a verbatim one is made plain', async () => {
    const [cwd, argv] = [scratch(), [write(scratch(), 'where.cmd', '@cd\r\n')]]
    expect((await run({ argv, cwd: toNamespacedPath(cwd) })).stdout).toBe(`${cwd}\r\n`)
    // Like a path on a share, this starts with two backslashes.
    expect(await failureOf(run({ argv, cwd: `\\\\.\\${cwd}` }))).toMatchObject({
      code: 'EINVAL',
      message: expect.stringMatching(/^cwd: cmd.exe cannot work in/),
    })
  })

  test("cmd's shorter limit applies", async () => {
    const error = await failureOf(run({ argv: [join(shimmed(), 'tool'), 'x'.repeat(9000)] }))
    expect(error).toMatchObject({ code: 'E2BIG', message: expect.stringContaining('8191') })
  })
})

describe('the search', () => {
  test('a bare name never means a file in the working directory', async () => {
    const cwd = shimmed()
    expect((await failureOf(run({ argv: ['tool'], cwd, env: { PATH: '.;' } }))).code).toBe('ENOENT')
    expect(await printed({ argv: ['./tool', 'a'], cwd })).toEqual(['a'])
  })

  test('resolveExecutable follows the same rules', async () => {
    const dir = shimmed()
    const tool = join(dir, 'tool.cmd')
    expect(await resolveExecutable('tool', { Path: `C:\\no\\such;"${dir}"` })).toBe(tool)
    expect(await resolveExecutable(tool.replaceAll('\\', '/'))).toBe(tool)
    expect(await resolveExecutable('cmd')).toMatch(/\\system32\\cmd\.exe$/i)
    for (const relative of ['.\\tool', 'bin/tool', 'C:tool', '\\tool'])
      await expect(resolveExecutable(relative)).rejects.toThrow(/relative path/)
  })

  test('PATHEXT decides between two kinds of file', async () => {
    const PATH = shimmed()
    copyFileSync(process.env.ComSpec, join(PATH, 'tool.exe'))
    const exitCode = async (PATHEXT) =>
      (await run({ argv: ['tool', '/c', 'exit', '8'], env: { PATH, PATHEXT } })).exitCode
    expect([await exitCode('.EXE;.CMD'), await exitCode('.JS;.CMD;.EXE')]).toEqual([8, 3])
  })

  test('a file that is no program fails the start', async () => {
    const error = await failureOf(run({ argv: [write(scratch(), 'text.exe', 'not a program')] }))
    expect(error).toMatchObject({ code: 'ENOEXEC', message: expect.stringContaining('text.exe') })
  })
})

describe('the environment', () => {
  const variables = (pattern, spec) =>
    printed({
      argv: actor(
        `print(JSON.stringify(Object.entries(process.env).filter(([name]) => ${pattern}.test(name))))`,
      ),
      ...spec,
    })

  test('names ignore case in env, dropEnv and the scrub', async ({ onTestFinished }) => {
    const own = { Sk_One: '1', Sk_Two: '2', Sk_Three: '3', Sk_Four: '4', sk_api_key: 'secret' }
    Object.assign(process.env, own)
    onTestFinished(() => Object.keys(own).forEach((name) => delete process.env[name]))
    const spec = { env: { SK_ONE: 'new', sk_two: undefined }, dropEnv: ['SK_THREE'] }
    expect(await variables(/^sk_/i, spec)).toEqual([
      ['Sk_Four', '4'],
      ['SK_ONE', 'new'],
    ])
  })

  test('a command that inherits nothing still has what Windows programs need', async () => {
    const names = (await variables(/./, { inheritEnv: 'none', env: { temp: undefined } })).map(([name]) =>
      name.toUpperCase(),
    )
    expect(names).toEqual(expect.arrayContaining(['SYSTEMROOT', 'USERPROFILE', 'PATHEXT']))
    expect(names).not.toContain('TEMP')
    expect(names).not.toContain('SPAWNKEEP_TEST_ROOT')
  })
})

test.for([
  ['user', { user: 'someone' }],
  ['oomScoreAdj', { oomScoreAdj: 1 }],
  ['cgroup', { cgroup: '/sys/fs/cgroup/a' }],
  ['limits.openFiles', { limits: { openFiles: 9 } }],
  ['limits.cpuSeconds', { limits: { cpuSeconds: 9 } }],
])('%s fails the start, by name', async ([name, spec]) => {
  const cwd = scratch()
  expect(await failureOf(run({ argv: actor("fs.writeFileSync('ran', '')"), cwd, ...spec }))).toMatchObject({
    code: 'UNSUPPORTED',
    message: `${name} is not supported on Windows`,
  })
  expect(existsSync(`${cwd}/ran`)).toBe(false)
})

// Wine ignores the priority that a process is created with.
test.skipIf(isWine)('nice chooses a priority class', async () => {
  const priority = await printed({ argv: actor("print(String(require('os').getPriority()))"), nice: 10 })
  expect(priority).toBe(constants.priority.PRIORITY_BELOW_NORMAL)
})

test('an exit code keeps its 32 bits, and a code of 1 is not taken for a kill', async () => {
  expect(await spawn({ argv: actor('process.exit(0xc000_0005 | 0)') }).done).toEqual({
    exitCode: 0xc000_0005,
    signal: null,
  })
  expect(await spawn({ argv: actor('process.exit(1)') }).done).toEqual({ exitCode: 1, signal: null })
})

test('a signal that Windows lacks is refused, and SIGINT for the tree is Ctrl-C', async () => {
  const handle = spawn({ argv: actor("onStop(() => process.exit(9)); print('up'); await sleep(20_000)") })
  await handle.stdout[Symbol.asyncIterator]().next()
  expect(() => handle.kill('SIGUSR1')).toThrow(expect.objectContaining({ code: 'UNSUPPORTED' }))
  handle.kill('SIGINT', { tree: true })
  expect(await handle.done).toEqual({ exitCode: 9, signal: null })
})
