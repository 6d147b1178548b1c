// Output that goes to a file, and descriptors beyond the usual three.

import { spawnSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { buffer, text } from 'node:stream/consumers'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import { actor, actorsIn, dismissAfterTest } from '../support/actors.ts'
import { digest, eventually, failureOf, scratch, sequence, write } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

test('an output replaces a file, or is appended to it', async () => {
  const [out, err] = ['out', 'err'].map((name) => write(scratch(), name, 'old text\n'))
  const stdio = { stdout: { file: pathToFileURL(out) }, stderr: { file: err, append: true } }
  const handle = place.runtime.spawn({ argv: actor("print('a'); warn('b')"), stdio })
  await handle.done
  expect([handle.stdout, readFileSync(out, 'utf8'), readFileSync(err, 'utf8')]).toEqual([
    undefined,
    'a',
    'old text\nb',
  ])
})

test('nothing of a large old log is kept, or taken for the new output', async () => {
  const log = { file: join(scratch(), 'log') }
  const stdio = { stdout: log, stderr: log }
  const spawnOverOldLog = (spec) => {
    writeFileSync(log.file, 'ready: old\n'.repeat(300_000))
    return place.runtime.spawn({ ...spec, stdio })
  }
  const handle = spawnOverOldLog({ argv: actor("print('ready: new')") })
  expect((await handle.waitFor({ output: /ready: (...)/ })).match[1]).toBe('new')
  await handle.done
  expect(readFileSync(log.file, 'utf8')).toBe('ready: new')

  const failed = spawnOverOldLog({ argv: ['no-such-program'] })
  const { code, message } = await failureOf(failed.waitFor({ output: 'ready' }))
  expect([code, message.includes('old')]).toEqual(['NOT_READY', false])
})

test('both outputs can go to one file', async () => {
  const log = { file: join(scratch(), 'log') }
  const argv = actor("print('one '); warn('two '); print('three')")
  await place.runtime.spawn({ argv, stdio: { stdout: log, stderr: log } }).done
  expect(readFileSync(log.file, 'utf8')).toBe('one two three')
})

test('a file that cannot be opened fails the start', async () => {
  const file = join(scratch(), 'no', 'log')
  const handle = place.runtime.spawn({ argv: actor(''), stdio: { stdout: { file } } })
  expect(await failureOf(handle.done)).toMatchObject({ code: 'ENOENT', path: file })
})

test('a released daemon keeps its log after its runtime has gone', async () => {
  const [cwd, runtime] = [scratch(), place.create({})]
  dismissAfterTest(cwd)
  const file = join(cwd, 'log')
  const argv = actor("signIn(); await cue('go'); print('still here')")
  await runtime.spawn({ argv, cwd, stdio: { stdout: { file }, stderr: 'stdout' } }).release()
  await actorsIn(cwd, 1)
  await runtime.dispose()
  writeFileSync(join(cwd, 'go'), '')
  await eventually(() => expect(readFileSync(file, 'utf8')).toBe('still here'))
})

test('an extra descriptor carries megabytes in both directions at once', async () => {
  const sent = sequence(1_000_000)
  const handle = place.runtime.spawn({
    argv: actor(`const socket = new (require('node:net').Socket)({ fd: 7 })
      let left = ${sent.length}
      socket.on('data', (bytes) => socket.write(bytes, () => (left -= bytes.length) || socket.destroy()))`),
    stdio: { extra: { 7: 'pipe' } },
  })
  const closed = new Promise((resolve) => handle.extra[7].on('close', resolve))
  handle.extra[7].write(sent)
  expect(digest(await buffer(handle.extra[7]))).toBe(digest(sent))
  expect([Object.keys(handle.extra), (await handle.done).exitCode]).toEqual([['7'], 0])
  await closed
})

test('what an extra descriptor carried can be read after the exit', async () => {
  const handle = place.runtime.spawn({
    argv: actor(
      "for (const fd of [3, 5]) { const socket = new (require('node:net').Socket)({ fd }); socket.write(`fd ${fd}`, () => socket.destroy()) }",
    ),
    stdio: { extra: { 3: 'pipe', 5: 'pipe' } },
  })
  await handle.waitForExit()
  expect([await text(handle.extra[3]), await text(handle.extra[5])]).toEqual(['fd 3', 'fd 5'])
})

test('a listener that comes straight after the start has had the output by the time of done', async () => {
  await place.runtime.capabilities()
  const argv = actor("print('hi')")
  for (const start of [
    () => place.runtime.spawn({ argv }),
    () => place.runtime.spawnTerminal({ argv: actor("terminal().show('hi')") }),
  ]) {
    const starting = start()
    // The host is busy for longer than the command takes, so all its events come together.
    spawnSync(argv[0], argv.slice(1), { stdio: 'ignore' })
    spawnSync(argv[0], argv.slice(1), { stdio: 'ignore' })
    const handle = await starting
    await handle.started
    let shown = ''
    ;(handle.stdout ?? handle.output).on('data', (piece) => (shown += piece))
    await handle.done
    expect(shown).toContain('hi')
  }
})
