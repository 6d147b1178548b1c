// `shell.command` with a real PowerShell: the system's own on Windows, and the bench's on Linux.

import { resolveShell, run } from 'spawnkeep'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { isWindows, isWine, node } from '../support/actors.ts'

const shells = (isWindows && !isWine ? ['powershell', 'pwsh'] : [process.env.SPAWNKEEP_TEST_PWSH]).filter(
  Boolean,
)

afterEach(() => vi.unstubAllEnvs())

if (shells.length === 0) test.skip('powershell is not installed', () => {})

describe.for(shells)('powershell (%s)', (name) => {
  async function inShell(script, env) {
    vi.stubEnv('SHELL', name)
    const shell = await resolveShell({ prefer: 'user' })
    expect(shell.kind).toBe('powershell')
    return run({ ...shell.command(script), env: { NODE: node, ...env } })
  }
  const exit = (code) => `& $env:NODE -e 'process.exit(${code})'`

  test.for([
    [exit(7), 7],
    [`${exit(7)} # a comment`, 7],
    [`${exit(7)}; 'carried on'`, 0],
    [`${exit(0)}; Get-Item no-such-file`, 1],
    ['Set-StrictMode -Version Latest; Get-Item no-such-file', 1],
    ['throw "stop"', 1],
    ['exit 42', 42],
    [`using namespace System.IO\n[void][Path]::GetFileName('it‘‘s'); ${exit(7)}`, 7],
    [`param($code = 9)\n& $env:NODE -e "process.exit($code)"`, 9],
  ])('the exit code of `%s` is %i', async ([script, exitCode]) => {
    expect(await inShell(script)).toMatchObject({ exitCode })
  })

  test("its own output and a program's are UTF-8, whatever the locale", async () => {
    const script = `'é日本'; (& $env:NODE -p 'String.fromCharCode(233)').Length`
    const { stdout } = await inShell(script, { LC_ALL: 'en_US.ISO-8859-1' })
    expect(stdout.split(/\r?\n/)).toEqual(['é日本', '1', ''])
  })

  test('a line keeps its number', async () => {
    expect(
      (await inShell('\ntry { throw 1 } catch { $_.InvocationInfo.ScriptLineNumber }')).stdout.trim(),
    ).toBe('2')
  })
})
