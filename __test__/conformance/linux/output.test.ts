import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { buffer, text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { bash, digest, sequence } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

const place = usePlace()

const run = (script, spec) => place.runtime.run({ argv: bash(script), ...spec })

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
