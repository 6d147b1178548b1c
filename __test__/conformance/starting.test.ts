import { existsSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import { actor, CAT, containment, exists, isWindows, isWine, node } from '../support/actors.ts'
import { scratch, write } from '../support/index.ts'
import { expectFailedLaunch } from '../support/launches.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

const run = (argv, spec) => place.runtime.run({ argv, ...spec })

test('a command has its pid, its output and exactly these keys in done', async () => {
  const handle = place.runtime.spawn({
    argv: actor("print(process.pid + '\\n'); process.exit(7)"),
    tag: 'first',
  })
  expect(await text(handle.stdout)).toBe(`${await handle.started}\n`)
  expect(await handle.done).toStrictEqual({ exitCode: 7, signal: null })
  expect([handle.pid, handle.tag, handle.timedOut]).toEqual([await handle.started, 'first', false])
  // Wine forgets the memory of a process that has exited.
  if (!isWine) expect(handle.usage.maxRssBytes).toBeGreaterThan(500_000)
})

test('arguments, directory and environment stay data', async () => {
  const nasty = [
    '$(touch pwned)',
    "it's",
    '"',
    '',
    '*',
    '-n',
    'a\nb',
    '€😀',
    '& echo >pwned',
    '%PATH%',
    'a b\\',
    '\\"',
  ]
  const cwd = scratch()
  const { stdout } = await run(
    actor('print(JSON.stringify([process.cwd(), process.env.V, ...args]))', ...nasty),
    {
      cwd: pathToFileURL(cwd),
      env: { V: nasty.join() },
    },
  )
  expect(JSON.parse(stdout)).toEqual([cwd, nasty.join(), ...nasty])
  expect(existsSync(`${cwd}/pwned`)).toBe(false)
})

test('stdin can be written before the start, in any amount', async () => {
  const handle = place.runtime.spawn({
    argv: actor("let total = 0; consume(({ length }) => (total += length)); print(total + '\\n')"),
    stdio: { stdin: 'pipe' },
  })
  handle.stdin.write('abc')
  handle.stdin.end(Buffer.alloc(5_000_000))
  expect(await text(handle.stdout)).toBe('5000003\n')
  expect((await run(CAT, { input: '' })).exitCode).toBe(0)
  const reused = new Uint8Array(3_000_000).fill(97)
  const result = run(actor("consume((piece) => print(String(piece).replaceAll('a', '')))"), {
    input: reused,
  })
  reused.fill(98)
  expect(await result).toMatchObject({ exitCode: 0, stdout: '' })
})

test('a command that closes its stdin does not end the host', async () => {
  const argv = actor('fs.closeSync(0); await sleep(200)')
  expect((await run(argv, { input: Buffer.alloc(5_000_000) })).exitCode).toBe(0)
  const handle = place.runtime.spawn({ argv, stdio: { stdin: 'pipe' } })
  expect((await new Promise((resolve) => handle.stdin.write(Buffer.alloc(5_000_000), resolve))).code).toBe(
    'EPIPE',
  )
  expect((await handle.done).exitCode).toBe(0)
})

test('terminate is valid before the pid is published', async () => {
  const handle = place.runtime.spawn({ argv: actor('await sleep(20_000)') })
  handle.terminate()
  expect(await handle.done).toEqual({ exitCode: null, signal: 'SIGTERM' })
  expect(await handle.waitForExit()).toBe(true)
  expect(handle.pid !== -1 && exists(handle.pid)).toBe(false)
})

test('an aborted signal starts nothing', async () => {
  const cwd = scratch()
  const spec = { argv: actor("fs.writeFileSync('ran', '')"), cwd, signal: AbortSignal.abort() }
  const handle = place.runtime.spawn({ ...spec, stdio: { stdin: { data: 'x' }, stderr: { maxBytes: 9 } } })
  expect(await handle.done).toEqual({ exitCode: null, signal: 'SIGTERM' })
  expect([handle.pid, await handle.waitForExit(), await text(handle.stdout)]).toEqual([-1, true, ''])
  expect(handle.collected.stderr.readFrom(0)).toEqual({ text: '', nextOffset: 0, lossy: false })
  expect(await place.runtime.run(spec)).toMatchObject({ cancelled: true, signal: 'SIGTERM' })
  expect(existsSync(`${cwd}/ran`)).toBe(false)
})

test.for([
  ['a missing program', () => ({ argv: ['no-such-program'] }), 'ENOENT', /'no-such-program'.*PATH/],
  ['a missing directory', (dir) => ({ argv: CAT, cwd: join(dir, 'gone') }), 'ENOENT', /^cwd: .*[/\\]gone'/],
  ['a file as the directory', (dir) => ({ argv: CAT, cwd: write(dir, 'f', '') }), 'ENOTDIR', /^cwd: /],
  ['a directory', (dir) => ({ argv: [dir] }), 'EACCES', /is a directory/],
  ['a 20 MB argument', () => ({ argv: [node, 'x'.repeat(20_000_000)] }), 'E2BIG', /argv\[1\]/],
])('a launch that fails says why: %s', async ([, spec, code, message]) => {
  await expectFailedLaunch(place.runtime, spec(scratch()), code, message)
})

test('a bare name is found in the PATH of the command', async () => {
  const env = { PATH: dirname(node) }
  expect(await place.runtime.resolveExecutable('node', env)).toBe(node)
  const { stdout } = await run(['node', '--print', 'process.execPath'], { env })
  expect(basename(dirname(stdout))).toBe(basename(env.PATH))
})

test('capabilities names the mechanism', async () => {
  expect(await place.runtime.capabilities()).toStrictEqual({
    containment,
    platform: process.platform,
    survivesHostKill: true,
    canConfine: expect.any(Boolean),
    confine: expect.any(Object),
    confinement: expect.stringMatching(/^(namespaces|broker|landlock|none)$/),
  })
})

test('many commands at once keep their own output', async () => {
  const numbers = Array.from({ length: isWindows ? 20 : 100 }, (_, index) => `${index}\n`)
  const results = await Promise.all(numbers.map((input) => run(CAT, { input })))
  expect(results.map(({ stdout }) => stdout)).toEqual(numbers)
})
