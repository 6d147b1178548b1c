import { existsSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import { bash, failureOf, isRoot, scratch, stat, write } from '../support/index.ts'

export function starting(place) {
  const run = (argv, spec) => place.runtime.run({ argv, ...spec })

  test('a command has its pid, its output and exactly these keys in done', async () => {
    const handle = place.runtime.spawn({ argv: bash('echo $$; exit 7'), tag: 'first' })
    expect(await text(handle.stdout)).toBe(`${await handle.started}\n`)
    expect(await handle.done).toStrictEqual({ exitCode: 7, signal: null })
    expect([handle.pid, handle.tag, handle.timedOut]).toEqual([await handle.started, 'first', false])
    expect(handle.usage.maxRssBytes).toBeGreaterThan(500_000)
  })

  test('arguments, directory and environment stay data', async () => {
    const nasty = ['$(touch pwned)', "it's", '"', '', '*', '-n', 'a\nb', '€😀']
    const cwd = scratch()
    const { stdout } = await run(bash('printf "%s|" "$PWD" "$V" "$@"', ...nasty), {
      cwd: pathToFileURL(cwd),
      env: { V: nasty.join() },
    })
    expect(stdout).toBe(`${[cwd, nasty.join(), ...nasty].join('|')}|`)
    expect(existsSync(`${cwd}/pwned`)).toBe(false)
  })

  test('the environment is layered', async () => {
    expect((await run(['env'], { inheritEnv: 'none', env: { MY_TOKEN: 'a=b' } })).stdout).toBe(
      'MY_TOKEN=a=b\n',
    )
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

  test('stdin can be written before the start, in any amount', async () => {
    const handle = place.runtime.spawn({ argv: ['wc', '-c'], stdio: { stdin: 'pipe' } })
    handle.stdin.write('abc')
    handle.stdin.end(Buffer.alloc(5_000_000))
    expect(await text(handle.stdout)).toBe('5000003\n')
    expect((await run(['cat'], { input: '' })).exitCode).toBe(0)
    const reused = new Uint8Array(3_000_000).fill(97)
    const result = run(['tr', '-d', 'a'], { input: reused })
    reused.fill(98)
    expect((await result).stdout).toBe('')
  })

  test('a command that closes its stdin does not end the host', async () => {
    const argv = bash('exec 0<&-; sleep .2')
    expect((await run(argv, { input: Buffer.alloc(5_000_000) })).exitCode).toBe(0)
    const handle = place.runtime.spawn({ argv, stdio: { stdin: 'pipe' } })
    expect((await new Promise((resolve) => handle.stdin.write(Buffer.alloc(5_000_000), resolve))).code).toBe(
      'EPIPE',
    )
    expect((await handle.done).exitCode).toBe(0)
  })

  test('terminate is valid before the pid is published', async () => {
    const handle = place.runtime.spawn({ argv: ['sleep', '20'] })
    handle.terminate()
    expect(await handle.done).toEqual({ exitCode: null, signal: 'SIGTERM' })
    expect(await handle.waitForExit()).toBe(true)
    expect(stat(handle.pid)).toBeUndefined()
  })

  test('an aborted signal starts nothing', async () => {
    const cwd = scratch()
    const spec = { argv: ['touch', 'ran'], cwd, signal: AbortSignal.abort() }
    const handle = place.runtime.spawn({ ...spec, stdio: { stdin: { data: 'x' }, stderr: { maxBytes: 9 } } })
    expect(await handle.done).toEqual({ exitCode: null, signal: 'SIGTERM' })
    expect([handle.pid, await handle.waitForExit(), await text(handle.stdout)]).toEqual([-1, true, ''])
    expect(handle.collected.stderr.readFrom(0)).toEqual({ text: '', nextOffset: 0, lossy: false })
    expect(await place.runtime.run(spec)).toMatchObject({ cancelled: true, signal: 'SIGTERM' })
    expect(existsSync(`${cwd}/ran`)).toBe(false)
  })

  test.for([
    ['a missing program', () => ({ argv: ['no-such-program'] }), 'ENOENT', /'no-such-program'.*PATH/],
    ['a missing directory', (dir) => ({ argv: ['true'], cwd: `${dir}/gone` }), 'ENOENT', /^cwd: .*\/gone'/],
    ['a file as the directory', (dir) => ({ argv: ['true'], cwd: write(dir, 'f', '') }), 'ENOTDIR', /^cwd: /],
    ['no execute bit', (dir) => ({ argv: [write(dir, 'f', '')] }), 'EACCES', /not executable/],
    ['a directory', (dir) => ({ argv: [dir] }), 'EACCES', /is a directory/],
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
    ['a 20 MB argument', () => ({ argv: ['true', 'x'.repeat(20_000_000)] }), 'E2BIG', /argv\[1\]/],
    ['an unknown user', () => ({ argv: ['true'], user: 'no-such-user' }), 'ENOENT', /^user: .*no-such-user/],
  ])('a launch that fails says why: %s', async ([, spec, code, message]) => {
    const handle = place.runtime.spawn(spec(scratch()))
    const error = await failureOf(handle.done)
    expect(error).toMatchObject({ code, message: expect.stringMatching(message) })
    expect(await failureOf(handle.started)).toBe(error)
    expect([handle.pid, await handle.waitForExit(), await text(handle.stdout)]).toEqual([-1, true, ''])
    expect(place.runtime.list()).not.toContain(handle)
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

  test('capabilities names the mechanism', async () => {
    expect(await place.runtime.capabilities()).toStrictEqual({
      containment: 'subreaper',
      survivesHostKill: true,
    })
  })

  test('a hundred commands at once keep their own output', async () => {
    const numbers = Array.from({ length: 100 }, (_, index) => `${index}\n`)
    const results = await Promise.all(numbers.map((input) => run(['cat'], { input })))
    expect(results.map(({ stdout }) => stdout)).toEqual(numbers)
  })
}
