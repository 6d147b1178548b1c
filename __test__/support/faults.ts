// Ways to make Linux misbehave for one host, without touching the rest of the machine.

import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { copyFileSync, existsSync } from 'node:fs'
import { onTestFinished } from 'vitest'
import { repository, scratch, stage } from './index.ts'

/** Options for `startHost` that run the host under another program, such as `prlimit`. */
export const under = (path, ...flags) => ({ path, flags: [...flags, `${stage}/node`] })

/** Options for `startHost` that give the host a pid namespace, after running `setup` in it. */
export const inPidNamespace = (setup = ':') =>
  under(
    'unshare',
    '--pid',
    '--fork',
    '--mount-proc',
    '--kill-child',
    'bash',
    '-c',
    `${setup}; "$@"; exit`,
    'bash',
  )

let refuse

/** Options for `startHost` under which the kernel refuses a call. `fixtures/refuse.c` names the calls. */
export function refusing(call) {
  refuse ??= `${scratch()}/refuse`
  if (!existsSync(refuse)) execFileSync('cc', [`${repository}__test__/fixtures/refuse.c`, '-o', refuse])
  return under(refuse, call)
}

/**
 * A copy of `touch` whose exec blocks, as on a file server that has stopped answering. Another
 * process holds a lease on the file until `unblock` is called.
 */
export async function blockedProgram() {
  const file = `${scratch()}/touch`
  copyFileSync('/usr/bin/touch', file)
  const script = `import fcntl, os, signal, sys
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open(sys.argv[1], os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
sys.stdin.read()`
  const holder = spawn('python3', ['-c', script, file], { timeout: 40_000 })
  const closed = once(holder, 'close')
  const unblock = () => (holder.stdin.end(), closed)
  onTestFinished(unblock)
  await once(holder.stdout, 'data')
  return { file, unblock }
}
