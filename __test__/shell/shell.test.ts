// Which shell is chosen on Unix. The conformance suite runs scripts in it.

import { resolveShell } from 'spawnkeep'
import { afterEach, expect, test, vi } from 'vitest'
import { scratch, write } from '../support/index.ts'

afterEach(() => vi.unstubAllEnvs())

test.for([
  ['zsh', 'zsh'],
  ['dash', 'sh'],
  ['pwsh', 'powershell'],
])("the user's %s is chosen only on request", async ([name, kind]) => {
  const path = write(scratch(), name, '', 0o755)
  vi.stubEnv('SHELL', path)
  expect(await resolveShell({ prefer: 'user' })).toMatchObject({ path, kind })
  expect((await resolveShell()).kind).toBe('bash')
})

test('an unknown kind of shell, or one that cannot run, gives way to the default', async () => {
  const dir = scratch()
  const shells = [
    write(dir, 'fish', '', 0o755),
    write(dir, 'nologin', '', 0o755),
    write(dir, 'zsh', ''),
    '/no/zsh',
    './zsh',
  ]
  for (const shell of shells) {
    vi.stubEnv('SHELL', shell)
    expect((await resolveShell({ prefer: 'user' })).path).toBe((await resolveShell()).path)
  }
})

test('a shell is found without PATH', async () => {
  vi.stubEnv('PATH', scratch())
  expect((await resolveShell()).path).toMatch(/^\/bin\/(ba)?sh$/)
})
