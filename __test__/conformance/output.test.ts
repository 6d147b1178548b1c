import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { PassThrough } from 'node:stream'
import { buffer, text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { actor, CAT, isWindows } from '../support/actors.ts'
import { digest, scratch, seen, sequence, write } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

const run = (script, spec) => place.runtime.run({ argv: actor(script), ...spec })
const collecting = (script, stdout, runtime = place.runtime) => {
  const handle = runtime.spawn({ argv: actor(script), stdio: { stdin: 'pipe', stdout } })
  return { handle, reader: handle.collected.stdout }
}

test('piped bytes are exact, both ways', async () => {
  const data = sequence(1_500_000)
  const handle = place.runtime.spawn({ argv: CAT, stdio: { stdin: { data } } })
  expect(handle.stdout).toBeInstanceOf(PassThrough)
  expect(digest(await buffer(handle.stdout))).toBe(digest(data))
})

test('a first read after the exit gets everything', async () => {
  const handle = place.runtime.spawn({ argv: actor('flood(40_000)') })
  await handle.done
  expect(await buffer(handle.stdout)).toHaveLength(40_000)
})

test('a flowing reader has had every byte by done', async () => {
  const handle = place.runtime.spawn({ argv: actor('flood(9_000_000)') })
  let bytes = 0
  handle.stdout.on('data', (chunk) => (bytes += chunk.length))
  await handle.done
  expect(bytes).toBe(9_000_000)
})

test('a stalled reader holds the command up, and loses nothing to terminate', async () => {
  const handle = place.runtime.spawn({ argv: actor('count(1, 1e9)'), drainMs: 600_000 })
  await once(handle.stdout, 'readable')
  expect(await handle.waitForExit(AbortSignal.timeout(300))).toBe(false)
  handle.terminate()
  await Promise.all([handle.waitForExit(), handle.done])
  const bytes = await buffer(handle.stdout)
  expect(bytes.length).toBeLessThan(6 << 20)
  expect(digest(bytes)).toBe(digest(sequence(1_200_000).subarray(0, bytes.length)))
})

test("destroying a stream fails the command's writes", async () => {
  const handle = place.runtime.spawn({ argv: actor('try { flood(1e12) } catch { process.exit(6) }') })
  handle.stdout.destroy()
  expect((await handle.done).exitCode).toBe(6)
})

test('a merge keeps the order, and an ignored output can be written to', async () => {
  const script = "print('1\\n'); warn('2\\n'); print('3\\n')"
  expect(await run(script, { mergeStderr: true })).toMatchObject({ stdout: '1\n2\n3\n', stderr: '' })
  const handle = place.runtime.spawn({ argv: actor(script), stdio: { stdout: 'ignore' } })
  expect([handle.stdout, await text(handle.stderr), (await handle.done).exitCode]).toEqual([
    undefined,
    '2\n',
    0,
  ])
})

test('a flood keeps its two ends, the true exit code and the count', async () => {
  const result = await run("print('first\\n'); flood(600 * 2 ** 20); print('last\\n'); process.exit(5)", {
    maxBytes: 20,
  })
  const totalBytes = 600 * 2 ** 20 + 11
  expect(result).toMatchObject({
    exitCode: 5,
    truncated: true,
    stdout: `first\ny\ny\n[... ${totalBytes - 20} bytes omitted ...]\n\ny\ny\nlast\n`,
  })
  expect(result.output.stdout).toStrictEqual({ totalBytes, omittedBytes: totalBytes - 20, ended: true })
})

test('maxLines keeps the first and last lines, and spills the rest', async () => {
  const result = await run('count(1, 9)', { maxLines: 4, spill: { maxBytes: 1000 } })
  expect([result.stdout, result.truncated]).toEqual(['1\n2\n[... 10 bytes omitted ...]\n8\n9\n', true])
  expect(readFileSync(result.output.stdout.spillPath)).toEqual(sequence(9))
  expect(await run('count(1, 4)', { maxLines: 4 })).toMatchObject({
    stdout: '1\n2\n3\n4\n',
    truncated: false,
  })
})

test('onOutput sees everything, whatever the cap, and what it throws ends the run', async () => {
  const got = { stdout: '', stderr: '' }
  await run('count(1, 900_000); warn([0xe2]); await sleep(50); warn([0x82, 0xac])', {
    maxBytes: 10,
    onOutput: (piece, stream) => (got[stream] += piece),
  })
  expect([digest(got.stdout), got.stderr]).toEqual([digest(sequence(900_000)), '€'])
  await expect(
    run("print('up'); await sleep(40_000)", { onOutput: () => expect.unreachable('mine') }),
  ).rejects.toThrow('mine')
})

test('a read never splits a character, and does not consume', async () => {
  const { handle, reader } = collecting('print([0x61, 0xe2]); read(); print([0x82, 0xac, 0xff, 0xe2])', {
    maxBytes: 100,
  })
  await seen(reader, 'a')
  expect(reader.readFrom(0)).toStrictEqual({ text: 'a', nextOffset: 1, lossy: false })
  handle.stdin.end()
  await handle.done
  expect(reader.readFrom(1)).toStrictEqual({ text: '€\uFFFD\uFFFD', nextOffset: 6, lossy: false })
  expect(reader.snapshot()).toStrictEqual({
    text: 'a€\uFFFD\uFFFD',
    totalBytes: 6,
    omittedBytes: 0,
    ended: true,
  })
})

test('any number may follow, and one that falls behind is told', async () => {
  const { handle, reader } = collecting("print('one\\n'); read(); count(1, 1000)", { maxBytes: 9 })
  const [quick, slow] = [reader.follow(), reader.follow()]
  for (const follower of [quick, slow]) expect((await follower.next()).value.text).toBe('one\n')
  const next = quick.next()
  handle.stdin.end()
  expect((await next).done).toBe(false)
  await handle.done
  expect((await slow.next()).value).toEqual({ text: '999\n1000\n', nextOffset: 3897, lossy: true })
  expect((await slow.next()).done).toBe(true)
})

test('collecting goes on while the tree lives', async () => {
  const handle = place.runtime.spawn({
    argv: actor('daemon(args[0])', "read(); print('late\\n')"),
    drainMs: 0,
    stdio: { stdin: 'pipe', stdout: { maxBytes: 99 } },
  })
  await handle.done
  handle.stdin.end()
  expect(await seen(handle.collected.stdout, '\n')).toBe('late\n')
})

test('a spill starts at overflow, is private and whole, and goes with its runtime', async () => {
  const runtime = place.create({})
  const { handle, reader } = collecting(
    'count(1, 3); read(); count(4, 200_000)',
    { maxBytes: 6, spill: { maxBytes: 1e8 } },
    runtime,
  )
  await seen(reader, '3\n')
  expect(reader.snapshot().spillPath).toBeUndefined()
  handle.stdin.end()
  for await (const { spillPath, nextOffset } of reader.follow(6))
    expect(statSync(spillPath).size).toBeGreaterThanOrEqual(nextOffset)
  const { spillPath } = reader.snapshot()
  expect(digest(readFileSync(spillPath))).toBe(digest(sequence(200_000)))
  // Windows has access lists instead, which the Rust tests check.
  if (!isWindows)
    expect([statSync(spillPath).mode & 0o777, statSync(dirname(spillPath)).mode & 0o777]).toEqual([
      0o600, 0o700,
    ])
  await runtime.dispose()
  expect([existsSync(dirname(spillPath)), reader.snapshot().spillPath]).toEqual([false, undefined])
})

test("a spill in the caller's directory stays, unless it passes its cap or cannot be written", async () => {
  const runtime = place.create({})
  const dir = join(scratch(), 'logs')
  const spill = (maxBytes, into) =>
    runtime.run({ argv: actor('count(1, 200_000)'), maxBytes: 10, spill: { maxBytes, dir: into } })
  for (const result of [
    await spill(500_000, dir),
    await spill(1e8, join(write(scratch(), 'file', ''), 'nowhere')),
  ]) {
    expect([result.exitCode, result.output.stdout.totalBytes, result.output.stdout.spillPath]).toEqual([
      0,
      1_288_895,
      undefined,
    ])
  }
  expect(readdirSync(dir)).toEqual([])
  const { spillPath } = (await spill(1_288_895, dir)).output.stdout
  await runtime.dispose()
  expect([dirname(spillPath), statSync(spillPath).size]).toEqual([dir, 1_288_895])
})

test('past maxSpillBytes, the oldest finished spills go first', async () => {
  await using runtime = place.create({ maxSpillBytes: 2500 })
  const spill = async (bytes) => {
    const { handle, reader } = collecting(
      `flood(${bytes})`,
      { maxBytes: 1, spill: { maxBytes: 1e6 } },
      runtime,
    )
    await handle.done
    return { reader, path: reader.snapshot().spillPath }
  }
  const spills = [await spill(1000), await spill(1000), await spill(1000)]
  expect(spills.map(({ path }) => existsSync(path))).toEqual([false, true, true])
  expect(spills[0].reader.snapshot().spillPath).toBeUndefined()
  expect((await spill(3000)).path).toBeUndefined()
})
