// Output as text for a model, as bytes, and in other encodings.

import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { actor } from '../support/actors.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

const run = (script, spec) => place.runtime.run({ argv: actor(script), timeoutMs: 25_000, ...spec })

test('plain leaves the last frame of lines that are redrawn', async () => {
  const result = await run(
    "for (let i = 0; i <= 100; i++) print(`${i ? '\\x1b[3A' : ''}a ${i}\\nb ${i}\\nc ${i}\\n`)",
    { plain: true, maxBytes: 100 },
  )
  expect(result).toMatchObject({
    stdout: 'a 100\nb 100\nc 100\n',
    truncated: false,
    output: { stdout: { totalLines: 3, omittedBytes: 0 }, stderr: { totalLines: 0 } },
  })
})

test('plain cuts between lines, and the spill file stays raw', async () => {
  const line = (index) => `\x1b[38;5;196mFAIL\x1b[0m case ${index}\n`
  const result = await run(`for (let i = 0; i < 900; i++) warn((${line})(i))`, {
    plain: true,
    maxBytes: 501,
    spill: { maxBytes: 1e6 },
  })
  expect(result.stderr).toMatch(/^(FAIL case \d+\n)+\[\.\.\. \d+ bytes omitted \.\.\.\]\n(FAIL case \d+\n)+$/)
  const raw = Array.from({ length: 900 }, (_, index) => line(index)).join('')
  expect(result.output.stderr).toMatchObject({ totalLines: 900, totalBytes: raw.length })
  expect(readFileSync(result.output.stderr.spillPath, 'utf8')).toBe(raw)
})

test('plain clips long lines, so a short one between them is kept', async () => {
  const result = await run("print(`${'x'.repeat(300_000)}\\nshort\\n${'y'.repeat(300_000)}\\n`)", {
    plain: true,
    maxBytes: 20_000,
  })
  const clipped = (letter) => `${letter.repeat(2000)}[... 298000 characters omitted ...]\n`
  expect([result.stdout, result.truncated]).toEqual([`${clipped('x')}short\n${clipped('y')}`, true])
})

test('a clipped line is whole in the spill file, even under the cap', async () => {
  const { stdout, output } = await run("print('abcdefgh')", {
    plain: { maxLineChars: 3 },
    spill: { maxBytes: 99 },
  })
  expect([stdout, readFileSync(output.stdout.spillPath, 'utf8')]).toEqual([
    'abc[... 5 characters omitted ...]',
    'abcdefgh',
  ])
})

test('plain text is complete although a kept leftover holds the pipe', async () => {
  const runtime = place.create({})
  const argv = actor("daemon('await sleep(30_000)'); print('a.txt\\0b.txt')")
  const result = await runtime
    .run({ argv, plain: true, leftovers: 'keep', graceMs: 50 })
    .finally(runtime.dispose)
  expect(result.stdout).toBe('a.txt\nb.txt')
})

test('a buffer has the exact bytes, and never a marker', async () => {
  const exact = await run('print([0xff, 0xfe])', { encoding: 'buffer', mergeStderr: true })
  expect([exact.stdout, exact.stderr]).toEqual([Buffer.from([0xff, 0xfe]), Buffer.alloc(0)])
  const cut = await run('print([1, 2, 3, 4, 5, 6, 7])', {
    encoding: 'buffer',
    maxBytes: 4,
    overflow: 'omit',
  })
  expect([[...cut.stdout], cut.truncated, cut.output.stdout.omittedBytes]).toEqual([[1, 2, 6, 7], true, 3])
})

test.for([
  ['windows-1251', [0xcf, 0xf0, 0xe8], 'При'],
  ['utf-16le', [0xff, 0xfe, 0x3d, 0xd8, 0x00, 0xde, 0x0a, 0x00], '😀\n'],
  ['shift_jis', [0x93, 0xfa, 0x96], '日\uFFFD'],
  ['utf8', [0xff, 0xfe], '\uFFFD\uFFFD'],
])('encoding decodes %s, however the bytes are split', async ([encoding, bytes, expected]) => {
  let streamed = ''
  const { stdout } = await run(`for (const byte of [${bytes}]) print([byte]), await sleep(5)`, {
    encoding,
    onOutput: (piece) => (streamed += piece),
  })
  expect([stdout, streamed]).toEqual([expected, expected])
})

test('text is decoded before it is rendered or cut', async () => {
  const script = "print(Buffer.from('\\x1b[1mé\\x1b[0m\\n'.repeat(99), 'utf16le'))"
  const { stdout } = await run(script, { encoding: 'utf-16le', plain: true, maxBytes: 7 })
  expect(stdout).toBe('é\n[... 291 bytes omitted ...]\né\n')
})

test('plain puts a note in the place of binary data, and keeps the text around it', async () => {
  const script =
    "print('before\\n'); print(require('node:zlib').gzipSync('abc'.repeat(999) + [...Array(9999).keys()])); print('after\\n')"
  const { stdout, truncated, output } = await run(script, { plain: true })
  const size = output.stdout.totalBytes - 'before\nafter\n'.length
  expect(stdout).toBe(`before\n[... ${size} bytes of binary data omitted ...]\nafter\n`)
  expect([truncated, output.stdout.binary, output.stderr.binary]).toEqual([true, true, false])
})

test('text with a few bad bytes, and with separators, is still text', async () => {
  const result = await run("print(Buffer.from('caf\\xe9\\0a\\x1fb\\x01c\\n'.repeat(50), 'latin1'))", {
    plain: true,
  })
  expect(result).toMatchObject({ stdout: 'caf\uFFFD\na␟b␁c\n'.repeat(50), truncated: false })
})

test('lines that are cleared away unseen leave a marker, and count as truncated', async () => {
  const argv = actor("print('\\x1bcready\\nERROR\\n\\x1bcreloaded\\n')")
  expect(await place.runtime.run({ argv, plain: true })).toMatchObject({
    stdout: '[... 2 cleared lines omitted ...]\nreloaded\n',
    truncated: true,
  })
})
