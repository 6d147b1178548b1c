import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { PassThrough } from 'node:stream'
import { buffer, text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { bash, digest, scratch, seen, sequence } from '../support/index.ts'

export function output(place) {
  const run = (script, spec) => place.runtime.run({ argv: bash(script), ...spec })
  const collecting = (script, stdout, runtime = place.runtime) => {
    const handle = runtime.spawn({ argv: bash(script), stdio: { stdin: 'pipe', stdout } })
    return { handle, reader: handle.collected.stdout }
  }

  test('piped bytes are exact, both ways', async () => {
    const data = sequence(1_500_000)
    const handle = place.runtime.spawn({ argv: ['cat'], stdio: { stdin: { data } } })
    expect(handle.stdout).toBeInstanceOf(PassThrough)
    expect(digest(await buffer(handle.stdout))).toBe(digest(data))
  })

  test('a first read after the exit gets everything', async () => {
    const handle = place.runtime.spawn({ argv: ['head', '-c', '40000', '/dev/zero'] })
    await handle.done
    expect(await buffer(handle.stdout)).toHaveLength(40_000)
  })

  test('a flowing reader has had every byte by done', async () => {
    const handle = place.runtime.spawn({ argv: ['head', '-c', '9000000', '/dev/zero'] })
    let bytes = 0
    handle.stdout.on('data', (chunk) => (bytes += chunk.length))
    await handle.done
    expect(bytes).toBe(9_000_000)
  })

  test('a stalled reader slows the command, and delays neither terminate nor done', async () => {
    const handle = place.runtime.spawn({ argv: ['seq', '100000000'], drainMs: 600_000 })
    await once(handle.stdout, 'readable')
    expect(await handle.waitForExit(AbortSignal.timeout(300))).toBe(false)
    const written = +/wchar: (\d+)/.exec(readFileSync(`/proc/${handle.pid}/io`, 'utf8'))[1]
    expect(written).toBeLessThan(6 << 20)
    handle.terminate()
    await Promise.all([handle.waitForExit(), handle.done])
    const bytes = await buffer(handle.stdout)
    expect(bytes.length).toBeGreaterThanOrEqual(written)
    expect(digest(bytes)).toBe(digest(sequence(1_200_000).subarray(0, bytes.length)))
  })

  test('destroying a stream gives the writer SIGPIPE', async () => {
    const handle = place.runtime.spawn({ argv: ['yes'], timeoutMs: 20_000 })
    handle.stdout.destroy()
    expect((await handle.done).signal).toBe('SIGPIPE')
  })

  test('streams are real pipes, and a merge keeps the order', async () => {
    expect((await run('echo hi >/dev/stderr')).stderr).toBe('hi\n')
    expect(await run('echo 1; echo 2 >&2; echo 3', { mergeStderr: true })).toMatchObject({
      stdout: '1\n2\n3\n',
      stderr: '',
    })
    const handle = place.runtime.spawn({
      argv: bash('echo 1; readlink /proc/$$/fd/1 >&2; :'),
      stdio: { stdout: 'ignore' },
    })
    expect([handle.stdout, await text(handle.stderr)]).toEqual([undefined, '/dev/null\n'])
  })

  test('a flood keeps its two ends, the true exit code and the count', async () => {
    const result = await run('echo first; yes | head -c 600M; echo last; exit 5', { maxBytes: 20 })
    const totalBytes = 600 * 2 ** 20 + 11
    expect(result).toMatchObject({
      exitCode: 5,
      truncated: true,
      stdout: `first\ny\ny\n[... ${totalBytes - 20} bytes omitted ...]\n\ny\ny\nlast\n`,
    })
    expect(result.output.stdout).toStrictEqual({ totalBytes, omittedBytes: totalBytes - 20 })
  })

  test('maxLines keeps the first and last lines, and spills the rest', async () => {
    const result = await run('seq 9', { maxLines: 4, spill: { maxBytes: 1000 } })
    expect([result.stdout, result.truncated]).toEqual(['1\n2\n[... 10 bytes omitted ...]\n8\n9\n', true])
    expect(readFileSync(result.output.stdout.spillPath)).toEqual(sequence(9))
    expect(await run('seq 4', { maxLines: 4 })).toMatchObject({ stdout: '1\n2\n3\n4\n', truncated: false })
  })

  test('onOutput sees everything, whatever the cap, and what it throws ends the run', async () => {
    const got = { stdout: '', stderr: '' }
    await run("seq 900000; printf '\\xe2' >&2; sleep .05; printf '\\x82\\xac' >&2", {
      maxBytes: 10,
      onOutput: (piece, stream) => (got[stream] += piece),
    })
    expect([digest(got.stdout), got.stderr]).toEqual([digest(sequence(900_000)), '€'])
    await expect(run('echo up; sleep 40', { onOutput: () => expect.unreachable('mine') })).rejects.toThrow(
      'mine',
    )
  })

  test('a read never splits a character, and does not consume', async () => {
    const { handle, reader } = collecting("printf 'a\\xe2'; read; printf '\\x82\\xac\\xff\\xe2'", {
      maxBytes: 100,
    })
    await seen(reader, 'a')
    expect(reader.readFrom(0)).toStrictEqual({ text: 'a', nextOffset: 1, lossy: false })
    handle.stdin.end()
    await handle.done
    expect(reader.readFrom(1)).toStrictEqual({ text: '€\uFFFD\uFFFD', nextOffset: 6, lossy: false })
    expect(reader.snapshot()).toStrictEqual({ text: 'a€\uFFFD\uFFFD', totalBytes: 6, omittedBytes: 0 })
  })

  test('any number may follow, and one that falls behind is told', async () => {
    const { handle, reader } = collecting('echo one; read; seq 1000', { maxBytes: 9 })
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
      argv: bash('(read; echo late) <&0 &'),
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
      'seq 3; read; seq 4 200000',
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
    expect([statSync(spillPath).mode & 0o777, statSync(dirname(spillPath)).mode & 0o777]).toEqual([
      0o600, 0o700,
    ])
    await runtime.dispose()
    expect([existsSync(dirname(spillPath)), reader.snapshot().spillPath]).toEqual([false, undefined])
  })

  test("a spill in the caller's directory stays, unless it passes its cap or cannot be written", async () => {
    const runtime = place.create({})
    const dir = `${scratch()}/logs`
    const spill = (maxBytes, into) =>
      runtime.run({ argv: ['seq', '200000'], maxBytes: 10, spill: { maxBytes, dir: into } })
    for (const result of [await spill(500_000, dir), await spill(1e8, '/proc/nowhere')]) {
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
        `head -c ${bytes} /dev/zero`,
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
}
