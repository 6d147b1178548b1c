// `Files` beside a confinement, a session, another user and a far side, and when things go wrong.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { PassThrough } from 'node:stream'
import { finished } from 'node:stream/promises'
import { capabilities, createFiles } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import {
  emptied,
  eventually,
  everyHost,
  failureOf,
  inHost,
  isAlive,
  isRoot,
  livingIn,
  ownRuntime,
  repository,
  scratch,
  startHost,
  write,
} from '../support/index.ts'
import { open, remoteRuntime } from '../support/sessions.ts'

const { confine: canEnforce } = await capabilities()
const codeOf = async (call) => (await failureOf(call)).code
const serverIn = (cwd) => livingIn(cwd).find(({ name }) => name === 'spawnkeep-files')

/** A source that has given its first megabyte to a write, and is then silent. */
async function halfWritten(files, path) {
  const source = new PassThrough()
  const failure = failureOf(files.writeFile(path, source))
  await new Promise((done) => source.write(Buffer.alloc(1 << 20), done))
  await files.stat('.')
  return { failure }
}

describe.for(['local', 'remote'])('%s', (where) => {
  const runtimeHere = (options) => (where === 'remote' ? remoteRuntime(options) : ownRuntime(options))

  test.runIf(canEnforce.tmp)("a session's files obey its rules, and follow its directory", async () => {
    const [cwd, outside] = [scratch(), scratch()]
    for (const folder of ['keys', 'frozen']) fs.mkdirSync(`${cwd}/${folder}`)
    for (const name of ['.env', 'keys/id', 'frozen/file']) write(cwd, name, 'old')
    write(outside, 'file', 'old')
    fs.symlinkSync('.env', `${cwd}/to-secret`)
    fs.symlinkSync('keys/id', `${cwd}/to-key`)
    fs.symlinkSync(`${outside}/file`, `${cwd}/to-outside`)
    const confine = {
      write: [cwd],
      hide: ['.env', 'keys', '**/*.pem'],
      readOnly: ['frozen', outside],
      tmp: 'private',
    }
    const { session, say } = await open({ runtime: runtimeHere(), cwd, confine })
    const { files } = session

    for (const path of ['.env', 'keys/id', 'to-secret', 'to-key']) {
      expect(await failureOf(files.readFile(path))).toMatchObject({
        code: 'EACCES',
        path,
        message: expect.stringContaining('hides'),
      })
      expect(await codeOf(files.writeFile(path, 'new'))).toBe('EACCES')
    }
    expect(await codeOf(files.readdir('keys'))).toBe('EACCES')
    for (const path of ['frozen/file', 'frozen/new', 'to-outside'])
      expect(await codeOf(files.writeFile(path, 'new'))).toBe('EROFS')
    expect(await failureOf(files.rm('frozen', { recursive: true }))).toMatchObject({
      code: 'EROFS',
      path: 'frozen/file',
    })
    for (const path of [`${cwd}/.env`, `${cwd}/keys/id`, `${outside}/file`])
      expect(fs.readFileSync(path, 'utf8')).toBe('old')

    write(cwd, 'late.pem', 'secret')
    await eventually(async () => expect(await codeOf(files.readFile('late.pem'))).toBe('EACCES'))

    await say('odd=$(printf "/tmp/\\377"); mkdir $odd; cd $odd; echo shell >note')
    expect(await files.readFile('note', 'utf8')).toBe('shell\n')
    await files.writeFile('reply', 'host')
    expect([await say('cat reply'), session.list()]).toEqual(['host', []])
    await session.dispose()
    expect(await codeOf(files.stat('.'))).toBe('DISPOSED')
  })

  test.runIf(canEnforce.read)(
    'the server runs where nothing but one file may be read or written',
    async () => {
      const cwd = scratch()
      const path = write(cwd, 'only', 'the old text')
      const runtime = runtimeHere({ defaults: { timeoutMs: 1, confine: { read: [], write: [path] } } })
      await using files = await runtime.createFiles({ cwd })
      for (const text of ['new', 'longer than it ever was']) {
        await files.writeFile('only', text)
        expect(await files.readFile('only', 'utf8')).toBe(text)
      }
      expect(await codeOf(files.readFile('/etc/passwd'))).toBe('EACCES')
      expect(await codeOf(files.writeFile('only', Buffer.alloc(65 << 20)))).toBe('EFBIG')
      expect([fs.readdirSync(cwd), fs.statSync(path).size]).toEqual([['only'], 23])
    },
  )

  test('a killed server leaves the old contents, and the next call gets another', async () => {
    const cwd = scratch()
    write(cwd, 'file', 'old')
    await using files = await runtimeHere().createFiles({ cwd })
    const { failure } = await halfWritten(files, 'file')
    process.kill(serverIn(cwd).pid, 'SIGKILL')
    expect(await failure).toMatchObject({ code: 'EIO', message: 'the file server was killed by SIGKILL' })
    expect([await files.readFile('file', 'utf8'), fs.readdirSync(cwd)]).toEqual(['old', ['file']])

    // The host has had no turn in which to hear of this one.
    const { pid } = serverIn(cwd)
    process.kill(pid, 'SIGKILL')
    for (const end = Date.now() + 10_000; fs.existsSync(`/proc/${pid}`) && Date.now() < end;);
    await files.writeFile('file', 'new')
  })
})

test('a lost link leaves the old contents, and the next call connects again', async () => {
  const [cwd, runtime] = [scratch(), remoteRuntime()]
  write(cwd, 'file', 'old')
  await using files = await runtime.createFiles({ cwd })
  const { failure } = await halfWritten(files, 'file')
  // A command's ancestors are its keeper, the nursery and the far side's server.
  const cut = 'parent() { cut -d" " -f4 /proc/$1/stat; }; kill -KILL $(parent $(parent $PPID))'
  await runtime.run({ argv: ['sh', '-c', cut] }).catch(() => {})
  expect((await failure).code).toBe('TRANSPORT_LOST')
  expect([await files.readFile('file', 'utf8'), fs.readdirSync(cwd)]).toEqual(['old', ['file']])
})

test.runIf(canEnforce.tmp)('a full disk leaves the old contents', async () => {
  const { session, say } = await open({
    cwd: '/',
    confine: { tmp: 'private' },
    treeLimits: { memoryBytes: 16 << 20 },
  })
  await say('cd /tmp; echo old >file; echo old >linked; ln linked twin')
  // The second fits once, as a draft, and so fails only when it is copied into the file that has two names.
  for (const [path, size] of [
    ['file', 17],
    ['linked', 10],
    ['new', 17],
  ])
    expect(await failureOf(session.files.writeFile(path, Buffer.alloc(size << 20)))).toMatchObject({
      code: 'ENOSPC',
      path,
    })
  await session.files.writeFile('linked', 'fits\n')
  expect(await say('ls -A; cat file twin')).toBe('file\nlinked\ntwin\nold\nfits')
})

test.runIf(isRoot())("it works as `user`, and a write keeps a file's owner and mode", async () => {
  const cwd = scratch()
  write(cwd, 'private', 'secret', 0o600)
  fs.chmodSync(write(cwd, 'shared', 'old'), 0o666)
  await using theirs = await createFiles({ cwd, user: 'nobody' })
  await using own = await createFiles({ cwd })
  expect(await codeOf(theirs.readFile('private'))).toBe('EACCES')
  expect(await codeOf(theirs.writeFile('private', 'new'))).toBe('EACCES')
  await theirs.writeFile('shared', 'new')
  await theirs.writeFile('made', 'old')
  fs.chmodSync(`${cwd}/made`, 0o751)
  await own.writeFile('made', 'new')
  expect(execFileSync('stat', ['-c', '%U %a %s', 'shared', 'made'], { cwd, encoding: 'utf8' })).toBe(
    'root 666 3\nnobody 751 3\n',
  )
})

test('a pipe or a device never hangs a call', async () => {
  const cwd = scratch()
  execFileSync('mkfifo', [`${cwd}/pipe`])
  await using files = await createFiles({ cwd })
  for (const path of ['pipe', '/dev/stdin', '/dev/stdout']) {
    expect(await failureOf(files.readFile(path))).toMatchObject({
      code: 'EINVAL',
      message: expect.stringContaining('a pipe'),
    })
    expect(await codeOf(files.writeFile(path, 'x'))).toBe('EINVAL')
  }
  expect((await files.stat('pipe')).type).toBe('other')
  expect(await codeOf(files.readFile('/dev/zero', { maxBytes: 1 << 20 }))).toBe('OUTPUT_LIMIT')
  expect(await codeOf(files.readFile('/dev/ptmx'))).toBe('EAGAIN')
  expect(await codeOf(files.writeFile('/dev/full', 'x'))).toBe('ENOSPC')
  await files.writeFile('/dev/null', 'x')
  expect(await files.readFile('/proc/self/comm', 'utf8')).toBe('spawnkeep-files\n')
})

test('a stream that is not read stops the server from reading, and one that is destroyed closes its file', async () => {
  const cwd = scratch()
  fs.truncateSync(write(cwd, 'huge', ''), 2 ** 36)
  await using files = await createFiles({ cwd })
  const stream = files.createReadStream('huge')
  await stream[Symbol.asyncIterator]().next()
  const { pid } = serverIn(cwd)
  const descriptor = () =>
    fs.readdirSync(`/proc/${pid}/fd`).find((fd) => fs.readlinkSync(`/proc/${pid}/fd/${fd}`).endsWith('huge'))
  const position = () => Number(/\d+/.exec(fs.readFileSync(`/proc/${pid}/fdinfo/${descriptor()}`, 'utf8')))
  await eventually(() => expect(position()).toBe(4 << 20))
  await files.stat('huge')
  expect(position()).toBe(4 << 20)
  stream.destroy()
  await eventually(() => expect(descriptor()).toBeUndefined())
})

test('a source is not read far ahead of a server that has stopped, and an abort still works', async () => {
  const [cwd, controller] = [scratch(), new AbortController()]
  await using files = await createFiles({ cwd })
  await files.stat('.')
  const { pid } = serverIn(cwd)
  let given = 0
  async function* source() {
    process.kill(pid, 'SIGSTOP')
    for (; given < 10_000; given++) yield Buffer.alloc(64 << 10)
  }
  const failure = failureOf(files.writeFile('file', source(), { signal: controller.signal }))
  await eventually(() => expect(given).toBeGreaterThan(63))
  controller.abort()
  expect([(await failure).name, given]).toEqual(['AbortError', 64])
  process.kill(pid, 'SIGCONT')
})

test('an abort ends a read that is under way', async () => {
  const controller = new AbortController()
  await using files = await createFiles()
  const { signal } = controller
  const stream = files.createReadStream('/dev/zero', { signal })
  const failures = [files.readFile('/dev/zero', { signal, maxBytes: 2 ** 31 }), finished(stream)].map(
    failureOf,
  )
  stream.once('data', () => controller.abort())
  expect(await Promise.all(failures)).toMatchObject([{ code: 'ABORT_ERR' }, { code: 'ABORT_ERR' }])
  expect((await files.stat('/')).type).toBe('directory')
})

const frame = (id, kind, payload) => {
  const head = Buffer.alloc(9, kind)
  head.writeUInt32LE(payload.length, 0)
  head.writeUInt32LE(id, 4)
  return Buffer.concat([head, Buffer.from(payload)])
}

test.for([
  ['a frame of 4 GiB', Buffer.alloc(9, 255)],
  ['an answer to no call', frame(99, 0, '{"type":"done"}')],
  ['data for a write', frame(1, 1, 'data')],
  ['a write that ends before its data', frame(1, 0, '{"type":"done"}')],
  ['an answer of another type', frame(1, 0, '{"type":"stat","kind":"file","size":1,"mode":1,"mtimeMs":1}')],
])('a server that lies is ended and replaced: %s', async ([, lie]) => {
  const cwd = scratch()
  await using files = await createFiles({ cwd })
  const { failure } = await halfWritten(files, 'file')
  const { pid } = serverIn(cwd)
  fs.writeFileSync(`/proc/${pid}/fd/1`, lie)
  expect(await failure).toMatchObject({ code: 'EIO', message: expect.stringContaining('has been ended') })
  await eventually(() => expect(isAlive(pid)).toBe(false))
  expect(await files.readdir('.')).toEqual([])
})

test('the server ends with a host that is killed', async () => {
  const cwd = scratch()
  const host = startHost(
    `await (await sk.createFiles({ cwd: '${cwd}' })).stat('.'); console.log('up'); setTimeout(() => {}, 40_000)`,
  )
  await host.line()
  expect(serverIn(cwd)).toBeDefined()
  host.child.kill('SIGKILL')
  await emptied(cwd)
})

test.runIf(canEnforce.hide)('the executable may be hidden', async () => {
  const cwd = scratch()
  const own = fs.readdirSync(`${repository}native`).find((name) => name.startsWith('spawnkeep-keeper'))
  fs.mkdirSync(`${cwd}/home`, { mode: 0o700 })
  fs.copyFileSync(`${repository}native/${own}`, `${cwd}/home/keeper`)
  const script = `const files = await sk.createFiles({ cwd: '${cwd}', confine: { hide: ['home'] } })
    console.log(JSON.stringify(await files.readFile('home/keeper').catch(({ code }) => code)))`
  expect(await inHost(script, { env: { SPAWNKEEP_KEEPER: `${cwd}/home/keeper` } })).toBe('EACCES')
})

test.for(everyHost)('it works under $name', async ({ path }) => {
  const script = `const files = await sk.createFiles()
    await files.writeFile('one', '[1]')
    await files.writeFile('two', files.createReadStream('one'))
    console.log(await files.readFile('two', 'utf8'))`
  expect(await inHost(script, { path })).toEqual([1])
})
