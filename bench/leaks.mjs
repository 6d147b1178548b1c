// What each peer leaves behind: when it stops a command, and when its own process ends.

import { mkdtempSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { livingIn } from '../__test__/support/proc.mjs'
import { TREES } from '../__test__/support/trees.mjs'
import { hosts } from '../scripts/hosts.mjs'
import { converse, here } from './measure.mjs'

const { bun, nodes } = hosts()
const onNode = (/** @type {string} */ peer) => [nodes.at(-1).path, here('worker.mjs'), peer]

/** Each peer's command line, with its strongest setting. */
const HOSTS = {
  spawnkeep: onNode('spawnkeep'),
  'spawnkeep drop-in': onNode('spawnkeep drop-in'),
  child_process: onNode('child_process'),
  'execa 10, `killDescendants`': onNode('execa, killDescendants'),
  'node-pty': onNode('node-pty'),
  ...(bun && { '`bun --no-orphans`': [bun, '--no-orphans', here('worker.mjs'), 'Bun.spawn'] }),
}

/** @param {import('./report.mjs').Report} report */
export async function leaks(report) {
  const columns = {}
  for (const [name, argv] of Object.entries(HOSTS)) {
    const counts = await Promise.all([stop, exit, kill].map((end) => withTrees(report.scratch, argv, end)))
    columns[name] = counts.flat()
  }
  const scripts = TREES.map(({ script }) => `\`${script}\``)
  report.leaks([...scripts, 'All of them, when the host exits', 'All of them, when it gets SIGKILL'], columns)
}

/** @typedef {(host: ReturnType<typeof converse>, trees: string, folders: string[]) => Promise<number[]>} Ending */

/** @type {(scratch: string, argv: string[], end: Ending) => Promise<number[]>} */
async function withTrees(scratch, argv, end) {
  const [host, folders] = [converse(argv), TREES.map(() => mkdtempSync(`${scratch}/tree-`))]
  const counts = await end(host, folders.map((folder, index) => `${index},${folder}`).join(';'), folders)
  for (const { pid } of folders.flatMap(livingIn)) process.kill(pid, 'SIGKILL')
  await host.close()
  return counts
}

/** @type {Ending} */
const stop = (host, trees) => host.ask(`left:${trees} 1`)

/** @type {(end: (host: ReturnType<typeof converse>) => unknown) => Ending} */
const withHostEnded = (end) => async (host, trees, folders) => {
  await host.ask(`begin:${trees} 1`)
  end(host)
  await sleep(6000)
  return [folders.flatMap(livingIn).length]
}

const exit = withHostEnded((host) => host.ask('exit 1').catch(() => {}))
const kill = withHostEnded((host) => process.kill(host.pid, 'SIGKILL'))
