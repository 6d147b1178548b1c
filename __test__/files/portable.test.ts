// What `Files` does on every system.

import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { PassThrough } from 'node:stream'
import { text } from 'node:stream/consumers'
import { createFiles } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { digest, failureOf, inHost, scratch, write } from '../support/index.ts'

async function open() {
  const cwd = scratch()
  const files = await createFiles({ cwd })
  onTestFinished(() => files.dispose())
  return { files, cwd }
}

test('files are made, listed, read, renamed and removed', async () => {
  const { files, cwd } = await open()
  await files.mkdir('-a b/日本', { recursive: true })
  await files.writeFile('-a b/note', 'a longer text')
  await files.writeFile('-a b/note', 'héllo\r\n')
  await files.rename('-a b/note', '-a b/kept')
  expect(await files.readdir('-a b')).toEqual([
    { name: 'kept', type: 'file' },
    { name: '日本', type: 'directory' },
  ])
  const path = join(cwd, '-a b', 'kept')
  const { size, mode, mtimeMs } = statSync(path)
  expect(await files.stat(path)).toEqual({ type: 'file', size, mode, mtimeMs: expect.closeTo(mtimeMs, 1) })
  expect(await files.readFile(path, { encoding: 'utf8' })).toBe('héllo\r\n')
  expect(await text(files.createReadStream(path, { start: 1, end: 3 }))).toBe('él')
  expect(await failureOf(files.readFile('-a b'))).toMatchObject({ code: 'EISDIR', path: '-a b' })
  expect(await failureOf(files.rm('-a b'))).toMatchObject({ code: 'ERR_FS_EISDIR' })
  await files.rm('-a b', { recursive: true })
  expect(await failureOf(files.readFile('gone'))).toMatchObject({
    code: 'ENOENT',
    message: "ENOENT: no such file or directory, open 'gone'",
  })
  expect((await failureOf(files.stat(''))).code).toBe('ENOENT')
  expect(readdirSync(cwd)).toEqual([])
})

test('a large file passes both ways, and maxBytes refuses it', async () => {
  const { files } = await open()
  const bytes = Buffer.alloc(20_000_003, 'seven 7')
  await files.writeFile('big', bytes)
  await files.writeFile('copy', files.createReadStream('big'))
  expect(digest(await files.readFile('copy', { maxBytes: bytes.length }))).toBe(digest(bytes))
  expect(await failureOf(files.readFile('copy', { maxBytes: bytes.length - 1 }))).toMatchObject({
    code: 'OUTPUT_LIMIT',
    path: 'copy',
  })
})

test.for([200_000, 600_000])('a source may use its buffer of %i bytes again', async (size) => {
  const { files } = await open()
  const piece = Buffer.alloc(size)
  async function* source() {
    for (let value = 0; value < 50; value++) yield piece.fill(value)
  }
  await files.writeFile('file', source())
  const expected = Buffer.concat(Array.from({ length: 50 }, (_, value) => Buffer.alloc(piece.length, value)))
  expect(digest(await files.readFile('file'))).toBe(digest(expected))
})

test('a write whose source fails, or that is aborted, leaves the old contents and nothing else', async () => {
  const { files, cwd } = await open()
  write(cwd, 'file', 'old')
  for (const path of ['file', 'new']) {
    const [failing, silent, controller] = [new PassThrough(), new PassThrough(), new AbortController()]
    const writes = [
      files.writeFile(path, failing),
      files.writeFile(path, silent, { signal: controller.signal }),
    ].map(failureOf)
    await Promise.all(
      [failing, silent].map((source) => new Promise((done) => source.write(Buffer.alloc(1 << 20), done))),
    )
    failing.destroy(new Error('the source'))
    controller.abort('why')
    expect(await Promise.all(writes)).toMatchObject([
      { message: 'the source' },
      { name: 'AbortError', cause: 'why' },
    ])
    expect(silent.destroyed).toBe(true)
  }
  expect((await failureOf(files.writeFile('file', 'new', { signal: AbortSignal.abort() }))).code).toBe(
    'ABORT_ERR',
  )
  await files.dispose()
  expect([readdirSync(cwd), readFileSync(join(cwd, 'file'), 'utf8')]).toEqual([['file'], 'old'])
})

test('stalled streams delay no other call, and dispose ends them', async () => {
  const { files, cwd } = await open()
  write(cwd, 'big', Buffer.alloc(12 << 20))
  const reading = files.createReadStream('big')[Symbol.asyncIterator]()
  await reading.next()
  const writing = failureOf(files.writeFile('never', new PassThrough()))
  const names = Array.from({ length: 300 }, (_, index) => `${index}`)
  await Promise.all(names.map((name) => files.writeFile(name, name)))
  expect(await Promise.all(names.map((name) => files.readFile(name, 'utf8')))).toEqual(names)
  await files.dispose()
  const ends = await Promise.all([writing, failureOf(text(reading)), failureOf(files.stat('big'))])
  expect(ends.map(({ code }) => code)).toEqual(['DISPOSED', 'DISPOSED', 'DISPOSED'])
})

test('bad input gets an error that names it', async () => {
  const { files, cwd } = await open()
  const failures = [
    [files.readFile('a\0b'), 'NUL'],
    [files.readFile('a', 'latin1'), 'options.encoding'],
    [files.readFile('a', { maxBytes: -1 }), 'options.maxBytes'],
    [files.writeFile('a', 1), 'data must be'],
    [files.rm('a', { recursve: true }), "unknown key 'recursve'"],
    [files.rename('a'), 'to must be a string'],
    [files.stat('a'.repeat(1 << 20)), 'ENAMETOOLONG'],
    [createFiles({ env: {} }), "unknown key 'env'"],
    [createFiles({ cwd: join(cwd, 'none') }), 'cwd'],
  ].map(async ([call, words]) => expect((await failureOf(call)).message).toContain(words))
  await Promise.all(failures)
  expect(() => files.createReadStream('a', { start: 2, end: 1 })).toThrow('options.end')
  expect(readdirSync(cwd)).toEqual([])
})

test('a call keeps the host alive, and an idle server does not', async () => {
  const script = `const files = await sk.createFiles()
    await files.writeFile('note', '"read"')
    console.log(await files.readFile('note', 'utf8'))`
  expect(await inHost(script)).toBe('read')
})
