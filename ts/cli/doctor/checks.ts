// The core promises, each tried with real processes.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from '../../protocol/errors.ts'
import { isWindows } from '../../support/system.ts'
import { ensure, isAlive, ok, type Check } from './check.ts'
import { confinement } from './confinement.ts'
import { flood } from './flood.ts'

const COLLECTED = { stdout: { maxBytes: 1000 }, stderr: 'ignore' } as const
/** Longer than the doctor ever waits. */
const LONG_GRACE_MS = 3_600_000

export const start: Check = {
  name: 'a start',
  advice: isWindows
    ? 'Install again with optional dependencies. Smart App Control or a virus scanner may be blocking the addon.'
    : 'Install again with optional dependencies, and check SPAWNKEEP_ADDON, SPAWNKEEP_KEEPER and SPAWNKEEP_CONTAINMENT.',
  async run({ runtime, actor, signal }) {
    const word = 'é "a b" $HOME %PATH% *\\'
    const { stdout, stderr, exitCode } = await runtime.run({ argv: actor('echo', word), signal })
    ensure(exitCode === 7, `the command exited with ${exitCode} in place of 7. ${stderr}`)
    ensure(stdout === `${word}\n`, `its argument arrived as ${JSON.stringify(stdout)}`)
    return ok('a command got its argument exactly, and gave its exit code')
  },
}

const output: Check = {
  name: 'exact output',
  async run({ runtime, actor, signal }) {
    const handle = runtime.spawn({ argv: actor('flood'), stdio: { stderr: 'ignore' }, signal })
    const [bytes, expected] = [(await Promise.all([buffer(handle.stdout!), handle.done]))[0], flood()]
    ensure(
      bytes.equals(expected),
      `${expected.length} bytes were written, and ${bytes.length} other ones arrived`,
    )
    return ok(`${expected.length >> 20} MiB arrived byte for byte`)
  },
}

const daemon: Check = {
  name: 'a hidden daemon',
  async run({ runtime, capabilities, actor, signal }) {
    const { stdout, leftovers } = await runtime.run({ argv: actor('hideDaemon'), graceMs: 100, signal })
    const pid = Number(stdout)
    ensure(pid > 0, 'the daemon did not start')
    ensure(!isAlive(pid), `the daemon, with the pid ${pid}, is still alive`)
    ensure(
      leftovers.some((leftover) => leftover.pid === pid),
      'the daemon is gone, but was not listed as a leftover',
    )
    const detail = 'it was found and ended, and the system says that it is gone'
    if (capabilities.containment !== 'process-group') return ok(detail)
    const cause = process.env.SPAWNKEEP_CONTAINMENT
      ? 'Unset SPAWNKEEP_CONTAINMENT'
      : process.platform === 'linux'
        ? 'Have the sandbox allow prctl(PR_SET_CHILD_SUBREAPER)'
        : 'macOS hands no orphans to a keeper, so run such commands in a Linux container'
    return {
      status: 'limited',
      detail: `${detail}; on this tier, one that sheds every sign of its tree can escape`,
      advice: `${cause} for the kernel's own proof. docs/platforms.md says what escapes.`,
    }
  },
}

const grace: Check = {
  name: 'the grace',
  advice: isWindows
    ? 'Ctrl-C is sent by spawnkeep-keeper.win32-*.exe. Check that no policy or virus scanner keeps that from running.'
    : undefined,
  async run({ runtime, actor, signal }) {
    const terminate = async (part: 'tidy' | 'stubborn', graceMs: number) => {
      const handle = runtime.spawn({ argv: actor(part), stdio: COLLECTED, graceMs })
      await handle.waitFor({ output: 'up', signal })
      handle.terminate()
      ensure((await handle.waitForExit()) && !isAlive(handle.pid!), 'a command outlived its termination')
      return handle.done
    }
    const [tidy, stubborn] = await Promise.all([terminate('tidy', LONG_GRACE_MS), terminate('stubborn', 200)])
    ensure(tidy.exitCode === 3, `a command could not clean up, and ended with ${JSON.stringify(tidy)}`)
    ensure(
      stubborn.signal === 'SIGKILL',
      `a command that refused to stop ended with ${JSON.stringify(stubborn)}`,
    )
    return ok('one command was asked to stop and cleaned up, and one that refused was killed')
  },
}

const killedHost: Check = {
  name: 'a killed host',
  async run({ actor, signal }) {
    // Under spawnkeep, the doctor's own keeper would end whatever the host left. So Node starts this one.
    const [file, ...args] = actor('host')
    const host = spawn(file!, args, { stdio: ['ignore', 'pipe', 'ignore'], signal, killSignal: 'SIGKILL' })
    const [line] = await Promise.race([once(host.stdout, 'data'), once(host, 'exit')])
    const pids = String(line).trim().split(' ').map(Number)
    const wereAlive = pids.length === 2 && pids.every(isAlive)
    host.kill('SIGKILL')
    ensure(wereAlive, 'the host could not start its command')
    while (pids.some(isAlive)) await sleep(20, undefined, { signal })
    return ok("its command and that command's daemon ended with it")
  },
}

const terminal: Check = {
  name: 'a terminal',
  advice: isWindows
    ? 'Terminals need Windows 10 1809 or later.'
    : 'Check that /dev/ptmx and /dev/pts can be used.',
  async run({ runtime, actor, signal }) {
    const spec = { argv: actor('terminal'), rows: 30, cols: 100, collect: { maxBytes: 10_000 }, signal }
    const client = await runtime.spawnTerminal(spec)
    const { match } = await client.waitFor({ output: /size=(\d+x\d+)\s/ })
    ensure(match?.[1] === '100x30', `a terminal of 100x30 had the size ${match?.[1]}`)
    await client.write('hello\r')
    await client.waitFor({ output: 'got=hello' })
    return ok('a program saw its size, and answered what was typed')
  },
}

const port: Check = {
  name: 'a port',
  async run({ runtime, actor, signal }) {
    const own = createServer().listen(0, '127.0.0.1')
    try {
      await once(own, 'listening')
    } catch (error) {
      const detail = `nothing can listen on 127.0.0.1 here (${messageOf(error)})`
      return {
        status: 'missing',
        detail,
        advice: 'Bring the loopback interface up, or have the sandbox allow it.',
      }
    }
    try {
      const handle = runtime.spawn({ argv: actor('listen'), stdio: COLLECTED, signal })
      const { match } = await handle.waitFor({ output: /(\d+)\n/ })
      // The doctor's own port is open too, and must not be among them.
      const found = (await handle.ports()).map((listener) => listener.port).join()
      ensure(
        found === match?.[1],
        `a server listens on ${match?.[1]}, and its tree's ports were given as [${found}]`,
      )
      return ok("a server's port was found, and nobody else's")
    } finally {
      own.close()
    }
  },
}

const limit: Check = {
  name: 'a limit',
  async run({ runtime, actor, signal }) {
    const handle = runtime.spawn({
      argv: actor('keepDaemon'),
      treeLimits: { processes: 1 },
      stdio: COLLECTED,
      signal,
    })
    await handle.waitForExit()
    ensure(handle.endedBy === 'processes', `a tree over its limit was ended by '${handle.endedBy}'`)
    ensure(!isAlive(handle.pid!), 'a tree over its limit is still alive')
    return ok('a tree that passed its limit on processes was killed')
  },
}

/** These run only if `start` holds. */
export const AFTER_START: readonly Check[] = [
  output,
  daemon,
  grace,
  killedHost,
  terminal,
  port,
  limit,
  confinement,
]
