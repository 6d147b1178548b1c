import { expect, test } from 'vitest'
import { bash, failureOf, isRoot, scratch, stat, write } from '../../support/index.ts'
import { expectFailedLaunch } from '../../support/launches.ts'
import { usePlace } from '../../support/place.ts'

const place = usePlace()

const run = (argv, spec) => place.runtime.run({ argv, ...spec })

test('the environment is layered', async () => {
  expect((await run(['env'], { inheritEnv: 'none', env: { MY_TOKEN: 'a=b' } })).stdout).toBe('MY_TOKEN=a=b\n')
  expect((await run(['env'])).stdout).toMatch(/^HOME=/m)
  expect((await run(['env'], { env: { HOME: undefined } })).stdout).not.toMatch(/^HOME=/m)
  expect((await run(['env'], { dropEnv: ['h*e'] })).stdout).not.toMatch(/^HOME=/m)
})

test('it starts clean: three descriptors, default signals, its own session', async () => {
  expect((await run(['ls', '/proc/self/fd'])).stdout).toBe('0\n1\n2\n3\n')
  expect((await run(['grep', '-E', '^Sig(Blk|Ign)', '/proc/self/status'])).stdout).toMatch(
    /^SigBlk:\t0+\nSigIgn:\t0+\n$/,
  )
  await using handle = place.runtime.spawn({ argv: ['sleep', '20'] })
  expect(stat(await handle.started).session).toBe(handle.pid)
  expect((await run(bash('read x </dev/tty'))).stderr).toMatch(/No such device/)
})

test.for([
  ['no execute bit', (dir) => ({ argv: [write(dir, 'f', '')] }), 'EACCES', /not executable/],
  ['no #! line', (dir) => ({ argv: [write(dir, 'f', 'echo', 0o755)] }), 'ENOEXEC', /no #! line/],
  [
    'a missing interpreter',
    (dir) => ({ argv: [write(dir, 'f', '#!/no/sh -e\n', 0o755)] }),
    'ENOENT',
    /exists, but its interpreter '\/no\/sh'/,
  ],
  [
    'CRLF',
    (cwd) => ({ argv: [write(cwd, 'f', '#!/bin/sh\r\n', 0o755) && './f'], cwd }),
    'ENOENT',
    /carriage return/,
  ],
  [
    'a 200 kB argument',
    () => ({ argv: ['true', 'a', 'x'.repeat(200_000)] }),
    'E2BIG',
    /argv\[2\] is 200000 bytes.*131072/,
  ],
  ['a 200 kB variable', () => ({ argv: ['true'], env: { BIG: 'x'.repeat(200_000) } }), 'E2BIG', /env\.BIG/],
  [
    '7 MB of arguments',
    () => ({ argv: ['true', ...Array(70).fill('x'.repeat(100_000))] }),
    'E2BIG',
    /together/,
  ],
  ['an unknown user', () => ({ argv: ['true'], user: 'no-such-user' }), 'ENOENT', /^user: .*no-such-user/],
])('a launch that fails says why: %s', async ([, spec, code, message]) => {
  await expectFailedLaunch(place.runtime, spec(scratch()), code, message)
})

test('a user and limits hold', async ({ skip }) => {
  skip(!isRoot(), 'needs root')
  const { stdout } = await run(bash('id -un; ulimit -n; nice; echo $USER >/dev/stdout'), {
    cwd: '/',
    user: 'nobody',
    nice: 5,
    limits: { openFiles: 50 },
  })
  expect(stdout).toBe('nobody\n50\n5\nnobody\n')
})

test('resolveExecutable searches PATH, checks absolute paths and refuses relative ones', async () => {
  const [first, second] = [scratch(), scratch()]
  write(first, 'tool', '')
  const tool = write(second, 'tool', '', 0o755)
  const { resolveExecutable } = place.runtime
  expect(await resolveExecutable('tool', { PATH: `${first}:${second}` })).toBe(tool)
  expect(await resolveExecutable(tool)).toBe(tool)
  expect(await resolveExecutable('sh')).toMatch(/^\/.*\/sh$/)
  expect(await failureOf(resolveExecutable('tool'))).toMatchObject({
    code: 'ENOENT',
    message: expect.stringContaining('PATH'),
  })
  expect((await failureOf(resolveExecutable(first))).code).toBe('EACCES')
  await expect(resolveExecutable('./tool')).rejects.toThrow(/relative path/)
  await expect(resolveExecutable('sh', {}, AbortSignal.abort('why'))).rejects.toBe('why')
})
