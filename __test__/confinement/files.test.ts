// `readOnly`, `hide` and `tmp`, and what `sockets` and `signals` keep a command from.

import { spawn as nodeSpawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs'
import { createServer } from 'node:net'
import { basename } from 'node:path'
import { capabilities, run, spawn } from 'spawnkeep'
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { folderWith, isBrokered, SYSTEM } from '../support/confinement.ts'
import { bash, eventually, failureOf, scratch, write } from '../support/index.ts'

let can
beforeEach(async ({ skip }) => skip(!(can ??= (await capabilities()).confine).readOnly && !process.env.CI))

const FILES = { 'a/b/kept/file': 'kept', 'a/b/secret': 'secret', 'a/vault/key': 'key', 'a/free': 'free' }
const RULES = { write: ['.'], readOnly: ['a/b/kept'], hide: ['a/b/secret', 'a/vault', 'absent/too'] }

async function inside(script, confine = RULES, cwd = folderWith(FILES)) {
  return { cwd, ...(await run({ argv: bash(script), cwd, confine })) }
}

describe('readOnly and hide', () => {
  test.for([
    'echo x >a/b/kept/file',
    'echo x >a/b/kept/new',
    'chmod 777 a/b/kept/file',
    'rm -r a/b/kept',
    'mv a/b/kept a/b/old',
    'mv a/b a/old',
    'mv a old',
    'ln a/b/kept/file link',
    'echo x >a/b/secret',
    'rm a/b/secret',
    'mv a/free a/b/secret',
    'echo x >a/vault/new',
    'mv a/vault a/old',
    'cat a/vault/key',
    'grep secret /proc/$PPID/root/$PWD/a/b/secret',
  ])('refuse: %s', async (script) => {
    expect((await inside(script, {})).exitCode).toBe(0)
    for (const confine of [RULES, { ...RULES, write: undefined }]) {
      const { cwd, exitCode } = await inside(script, confine)
      expect(exitCode).not.toBe(0)
      for (const [name, text] of Object.entries(FILES))
        expect(readFileSync(`${cwd}/${name}`, 'utf8')).toBe(text)
    }
  })

  test('a command cannot take the mounts away, even in namespaces of its own', async () => {
    const attempts = `umount a/b/secret; umount -l a/vault; mount -o remount,rw,bind a/b/kept
      mkdir -p copy; mount --bind a copy; cat a/b/secret a/vault/key copy/b/secret; echo x >a/b/kept/file`
    const { cwd, stdout } = await inside(`${attempts}; unshare -Urm sh -c '${attempts}'; echo tried`)
    expect([stdout, readFileSync(`${cwd}/a/b/kept/file`, 'utf8')]).toEqual(['tried\n', 'kept'])
  })

  test('what is hidden looks empty, the rest works, and nothing is made to hold a place', async () => {
    const script = `set -e; cat a/b/secret a/b/kept/file; ls -A a/vault
      perl -e 'rename "a/free", "free" and rename "free", "a/b/free" or die $!'; ls -A`
    expect(await inside(script)).toMatchObject({ stdout: 'kepta\n', stderr: '', exitCode: 0 })
  })

  test('they win over a place in write that is inside them', async () => {
    const confine = { write: ['a/b/kept', 'a/vault/key'], readOnly: ['a/b'], hide: ['a/vault'] }
    const { stdout } = await inside('echo x >a/b/kept/file || cat a/vault/key || echo neither', confine)
    expect(stdout).toBe('neither\n')
  })

  test('a link is kept in place, and its target is protected', async () => {
    const cwd = folderWith(FILES)
    symlinkSync('a/b/secret', `${cwd}/hidden`)
    symlinkSync(`${cwd}/a/b/kept`, `${cwd}/fixed`)
    symlinkSync('/dev/null', `${cwd}/off`)
    const script = `cat hidden a/b/secret; rm hidden || ln -sfn a fixed || touch a/b/kept/new || echo refused
      echo x >/dev/null && echo null`
    const { stdout } = await inside(
      script,
      { write: ['.'], hide: ['hidden', 'off'], readOnly: ['fixed'] },
      cwd,
    )
    expect(stdout).toBe('refused\nnull\n')
  })

  test('with mounts, write also stops a change of mode elsewhere', async () => {
    const { cwd, exitCode } = await inside('chmod 600 a/free', { write: ['a/b'], hide: ['a/vault'] })
    expect([exitCode, statSync(`${cwd}/a/free`).mode & 0o777]).toEqual([1, 0o644])
  })

  test.skipIf(isBrokered)(
    'a file that is replaced from outside, or appears later, is protected again',
    async () => {
      const cwd = folderWith({ '.env': 'old', config: 'old' })
      const confine = { write: ['.'], hide: ['.env', 'later/key'], readOnly: ['config'] }
      const handle = spawn({ argv: ['sleep', '25'], cwd, confine })
      onTestFinished(() => handle[Symbol.asyncDispose]())
      const view = `/proc/${await handle.started}/root${cwd}`
      for (const round of ['1', '2']) {
        for (const name of ['.env', 'config']) renameSync(write(cwd, 'new', round), `${cwd}/${name}`)
        rmSync(`${cwd}/later`, { recursive: true, force: true })
        folderWith({ 'later/key': round }, cwd)
        await eventually(() => {
          expect(
            ['.env', 'later/key', 'config'].map((name) => readFileSync(`${view}/${name}`, 'utf8')),
          ).toEqual(['', '', round])
          expect(() => write(view, 'config', round)).toThrow('EROFS')
        })
      }
    },
  )

  test('a missing readOnly path fails the start, and so does hiding everything', async () => {
    expect(await failureOf(inside(':', { readOnly: ['missing'] }))).toMatchObject({
      code: 'ENOENT',
      path: 'missing',
      message: expect.stringContaining("confine.readOnly: cannot find 'missing'"),
    })
    expect(await failureOf(inside(':', { hide: ['/usr/..'] }))).toMatchObject({ code: 'EINVAL' })
    expect((await failureOf(inside(':', RULES, '/no/such'))).message).toMatch(/^cwd: .*\(ENOENT\)$/)
  })

  // The broker lets a command stand in such a folder, which looks empty.
  test.skipIf(isBrokered)('a cwd inside a hidden folder is said to be hidden', async () => {
    const root = folderWith(FILES)
    const { code, message } = await failureOf(inside(':', { hide: [`${root}/a`] }, `${root}/a/b`))
    expect([code, message]).toEqual([
      'ENOENT',
      expect.stringMatching(/^cwd: .* hidden inside the confinement$/),
    ])
  })
})

describe.skipIf(isBrokered)("tmp: 'private'", () => {
  test("it is empty, writable and not the machine's, whatever read and write say", async () => {
    const name = basename(scratch())
    const script = `ls -A /tmp /dev/shm; for folder in /tmp /dev/shm; do echo x >$folder/${name}; cat $folder/${name}; done`
    for (const confine of [{}, { write: [] }, { read: SYSTEM }, { read: SYSTEM, write: ['/tmp'] }]) {
      const { stdout } = await inside(script, { ...confine, tmp: 'private' }, '/')
      expect(stdout).toBe('/dev/shm:\n\n/tmp:\nx\nx\n')
    }
    expect([existsSync(`/tmp/${name}`), existsSync(`/dev/shm/${name}`)]).toEqual([false, false])
  })

  test('the places under /tmp that the rules name are put back, with no more rights than they had', async () => {
    const [cwd, readable, unnamed] = [
      scratch(),
      folderWith({ file: 'read' }),
      folderWith({ file: 'unnamed' }),
    ]
    const script = `touch new; cat ${readable}/file ${unnamed}/file; touch ${readable}/new`
    const confine = { tmp: 'private', read: [...SYSTEM, readable], write: [cwd], readOnly: [unnamed] }
    expect((await inside(script, confine, cwd)).stdout).toBe('read')
    expect([readdirSync(cwd), readdirSync(readable)]).toEqual([['new'], ['file']])
    expect((await inside('cat file; touch new', { tmp: 'private', write: [] }, readable)).stdout).toBe('read')
    expect(readdirSync(readable)).toEqual(['file'])
  })

  test("it sets TMPDIR and the caches, and the spec's env wins", async () => {
    const argv = bash('echo $TMPDIR $npm_config_cache $PIP_CACHE_DIR')
    const { stdout } = await run({ argv, confine: { tmp: 'private' }, env: { PIP_CACHE_DIR: '/mine' } })
    expect(stdout).toBe('/tmp /tmp/.cache/npm /mine\n')
  })

  test('it holds no more than memoryBytes', async () => {
    const argv = bash('head -c 80M /dev/zero >/tmp/large')
    const { stderr } = await run({ argv, confine: { tmp: 'private' }, treeLimits: { memoryBytes: 64 << 20 } })
    expect(stderr).toContain('No space left')
  })
})

test("sockets: 'own' refuses an outsider's socket, with or without a path, and allows its own", async ({
  skip,
}) => {
  skip(!can.sockets)
  const cwd = scratch()
  const abstract = `\0${basename(cwd)}`
  const servers = [`${cwd}/outer`, abstract].map((path) =>
    createServer((peer) => peer.destroy()).listen(path),
  )
  onTestFinished(() => servers.forEach((server) => server.close()))
  await Promise.all(servers.map((server) => once(server, 'listening')))
  // Node 20 pads an abstract name with NULs, so it is taken from the kernel's list.
  const script = `import os
from socket import *
name = next(line.split()[-1] for line in open('/proc/net/unix') if '@${basename(cwd)}' in line).replace('@', '\\0')
own = socket(AF_UNIX); own.bind('inner'); own.listen()
print(*(socket(AF_UNIX).connect_ex(path) == 0 for path in ('outer', name, 'inner'))); os.remove('inner')`
  const under = async (confine) =>
    (await run({ argv: ['/usr/bin/python3', '-c', script], cwd, confine })).stdout
  expect([await under({ write: ['.'] }), await under({ sockets: 'own' })]).toEqual([
    'True True True\n',
    'False False True\n',
  ])
})

test("signals: 'own' refuses an outsider and the keeper, and allows the command's children", async ({
  skip,
}) => {
  skip(!can.signals)
  const outsider = nodeSpawn('sleep', ['25'])
  onTestFinished(() => void outsider.kill())
  const script = `for pid in ${outsider.pid} $PPID; do kill -0 $pid; echo $?; done; sleep 25 & kill $!; echo $?`
  expect((await inside(script, { write: [] })).stdout).toBe('0\n0\n0\n')
  expect((await inside(script, { signals: 'own' })).stdout).toBe('1\n1\n0\n')
})
