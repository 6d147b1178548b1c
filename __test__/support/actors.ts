// Commands that run on every system, and the system's own word on which of them are alive.

import { spawnSync } from 'node:child_process'
import { closeSync, openSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { eventually, livingIn, stage } from './index.ts'

export const isWindows = process.platform === 'win32'
export const isWine = process.env.SPAWNKEEP_TEST_WINE !== undefined

/** The tier that the tests run on. */
export const containment =
  { win32: 'job-object', darwin: 'process-group' }[process.platform] ??
  (process.env.SPAWNKEEP_CONTAINMENT || 'subreaper')

/** A copy of Node that any user can run. */
export const node = join(stage, isWindows ? 'node.exe' : 'node')

/** The command that runs a script of `fixtures/actor.cjs`. */
export const actor = (script, ...args) => [node, join(stage, 'actor.cjs'), script, ...args]

/** Copies stdin to stdout. The system's own is quicker to start, where there is one. */
export const CAT = isWindows ? actor('consume(print)') : ['cat']

/** Time enough for an actor and its child to start on a busy machine. */
export const START_MS = isWindows ? 6000 : 2000

/** The ids of the actors that have signed in at `dir`, and are alive. */
export function livingActors(dir) {
  const pids = readdirSync(dir).flatMap((name) => /^actor-(\d+)$/.exec(name)?.[1] ?? [])
  // Windows soon reuses an id, so there the sign of life is the file that the process holds.
  const isAlive = (pid) =>
    isWindows ? fails(() => closeSync(openSync(join(dir, `actor-${pid}`), 'r')), 'EBUSY') : exists(pid)
  return pids.map(Number).filter(isAlive)
}

/** The ids of all that lives in `dir`. On Linux, that includes a process which has not signed in. */
export const survivorsIn = (dir) =>
  process.platform === 'linux' ? livingIn(dir).map(({ pid }) => pid) : livingActors(dir)

/** On the `process-group` tier, a dead orphan is a zombie until init has collected it. */
export const exists = (pid) =>
  !fails(() => process.kill(pid, 0), 'ESRCH') && (containment !== 'process-group' || !isZombieOrGone(pid))

const isZombieOrGone = (pid) =>
  /^\s*(Z|$)/.test(spawnSync('ps', ['-o', 'stat=', '-p', `${pid}`], { encoding: 'utf8' }).stdout)

export const actorsIn = (dir, count) =>
  eventually(() => expect(livingActors(dir).length).toBeGreaterThanOrEqual(count), 25_000)

export const deserted = (dir) => eventually(() => expect(survivorsIn(dir)).toEqual([]))

/** Ends what a test has left in `dir` on purpose. */
export function dismissAfterTest(dir) {
  onTestFinished(() => {
    for (const pid of survivorsIn(dir)) fails(() => process.kill(pid, 'SIGKILL'), 'ESRCH')
  })
}

/** Trees that shake off `child.kill()`, and how many actors sign in once each is under way. */
export const ACTOR_TREES = [
  { name: 'a child', script: "start('await idle()'); await idle()", actors: 2 },
  {
    name: 'the request ignored',
    script: "onStop(() => {}); start('onStop(() => {}); await idle()'); await idle()",
    actors: 2,
  },
  {
    name: 'a daemon whose parent has gone',
    script: `daemon("daemon('await idle()')"); await idle()`,
    actors: 2,
  },
  { name: 'only a daemon', script: "daemon('onStop(() => {}); await idle()')", actors: 1 },
  {
    name: 'still starting daemons',
    script:
      "onStop(() => {}); for (let count = 1; count < 40; count++) daemon('await idle()'), await company(count)",
    actors: 2,
    // If the kill comes before a new process has its first thread, Wine counts that one in the job for ever.
    skip: isWine,
  },
]

function fails(work, code) {
  try {
    work()
    return false
  } catch (error) {
    if (error.code === code) return true
    throw error
  }
}
