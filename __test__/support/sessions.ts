// Shell sessions for tests, in each shell that this machine has.

import { basename } from 'node:path'
import { createShellSession } from 'spawnkeep'
import { viaCommand } from 'spawnkeep/remote'
import { expect, onTestFinished } from 'vitest'
import { ownRuntime, scratch } from './index.ts'

/** `SPAWNKEEP_TEST_SHELLS` adds more, such as a bash 3.2. Its paths are separated by colons. */
const paths = ['/bin/bash', '/bin/zsh', '/bin/sh', ...(process.env.SPAWNKEEP_TEST_SHELLS?.split(':') ?? [])]

export const posixShells = paths.map((path) => ({ path, kind: basename(path) }))
/** Those that also keep functions, aliases and options. */
export const fullShells = posixShells.filter(({ kind }) => kind !== 'sh')

export const remoteRuntime = (options) =>
  ownRuntime({ transport: viaCommand(['sh'], { env: { XDG_CACHE_HOME: scratch() } }), ...options })

/** MSYS2's bash prints this at every start under Wine. */
export const withoutWineWarning = (stderr) => stderr.replace(/^Cygwin WARNING:[^]*problems\.html\s*/, '')

/** A session in a new folder. `say` gives the output of a script that must succeed without a word on stderr. */
export async function open({ runtime, ...options } = {}) {
  const dir = options.cwd ?? scratch()
  const session = await (runtime?.createShellSession ?? createShellSession)({
    cwd: dir,
    graceMs: 50,
    ...options,
  })
  onTestFinished(() => session.dispose().catch(() => {}))
  async function say(script, more) {
    const { exitCode, stdout, stderr } = await session.run(script, { timeoutMs: 25_000, ...more })
    expect({ exitCode, stderr: withoutWineWarning(stderr) }, script.slice(0, 200)).toEqual({
      exitCode: 0,
      stderr: '',
    })
    return stdout.replace(/\r?\n$/, '')
  }
  return { session, run: session.run, say, dir }
}
