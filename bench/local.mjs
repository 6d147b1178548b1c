// The local measurements. Each function records its rows in a report.

import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { childrenOf, stat } from '../__test__/support/proc.mjs'
import { hosts } from '../scripts/hosts.mjs'
import { buildLastRelease } from './last-release.mjs'
import { converse, here, interleave, median } from './measure.mjs'

/** @typedef {import('./report.mjs').Report} Report */
/** @typedef {Record<string, ReturnType<typeof converse>>} Workers */

const { bun, nodes } = hosts()
/** The main rows are measured on the oldest and the newest Node, which differ in how they spawn and allocate. */
const NODES = [...new Set([nodes[0], nodes.at(-1)])].map(({ name, path }) => ({
  path,
  label: name.replace('node', 'Node ').trim(),
}))
const NODE_PEERS = ['spawnkeep', 'spawnkeep drop-in', 'child_process', 'execa', 'tinyexec']

/** @type {(names: string[], work: (workers: Workers) => Promise<void>, node?: string) => Promise<void>} */
async function withWorkers(names, work, node = process.execPath) {
  const argv = (name) =>
    name === 'posix_spawn'
      ? [here('../target/posix_spawn')]
      : [name === 'Bun.spawn' ? bun : node, here('worker.mjs'), name]
  const workers = Object.fromEntries(
    names.filter((name) => argv(name)[0]).map((name) => [name, converse(argv(name))]),
  )
  await work(workers).finally(() => Promise.all(Object.values(workers).map((worker) => worker.close())))
}

/** @type {(workers: Workers, request: string, rounds: number, names?: string[]) => Promise<Record<string, number>>} */
const compare = (workers, request, rounds, names = Object.keys(workers)) =>
  interleave(rounds, Object.fromEntries(names.map((name) => [name, () => workers[name].ask(request)])))

/** @param {Report} report */
export async function spawning(report) {
  buildLastRelease()
  execFileSync('cc', ['-O2', here('posix_spawn.c'), '-o', here('../target/posix_spawn')])
  for (const { label, path } of NODES) {
    await withWorkers(
      [...NODE_PEERS, 'last release', 'Bun.spawn', 'posix_spawn'],
      (workers) => spawningOn(label, workers, report),
      path,
    )
  }
}

/** @type {(label: string, workers: Workers, report: Report) => Promise<void>} */
async function spawningOn(label, workers, report) {
  const small = await compare(workers, 'true 50', 30)
  const { 'last release': _, ...others } = small
  report.chart(`/bin/true, start to done, on ${label}`, others)
  const limits = { 'last release': 1.05, 'Bun.spawn': 1.2, child_process: 1, execa: 1, posix_spawn: Infinity }
  for (const [peer, limit] of Object.entries(limits))
    report.ratio(`${label}: \`/bin/true\`, piped, start to \`done\``, small, peer, limit)
  report.ratio(`${label}: the same, drop-in \`spawn\``, small, 'child_process', 0.65, 'spawnkeep drop-in')

  const busy = await compare(
    workers,
    'inFlight 1',
    5,
    ['spawnkeep', 'Bun.spawn'].filter((name) => name in workers),
  )
  report.ratio(`${label}: 2,000 commands, 8 at a time`, busy, 'Bun.spawn', 1)

  const blocked = await compare(workers, 'blocked 50', 20, ['spawnkeep', 'child_process'])
  report.ratio(`${label}: event loop blocked by \`spawn(spec)\``, blocked, 'child_process', 0.12)
  const ending = await interleave(20, {
    spawnkeep: () => workers.spawnkeep.ask('terminate 20'),
    'a child_process spawn': () => workers.child_process.ask('true 20'),
  })
  report.ratio(`${label}: \`terminate()\` to proof, one \`sleep\``, ending, 'a child_process spawn', 0.4)

  await Promise.all(NODE_PEERS.map((name) => workers[name].ask('ballast 1')))
  const large = await compare(workers, 'true 20', 5, NODE_PEERS)
  report.speedup(`${label}: \`/bin/true\` from a host holding 1 GiB`, large, 'child_process', 30)
  report.speedup(`${label}: the same, drop-in \`spawn\``, large, 'child_process', 15, 'spawnkeep drop-in')
}

/** The ways to take a flood, as a peer and its task. */
const FLOODS = {
  spawnkeep: ['spawnkeep', 'piped 1'],
  'spawnkeep, collected': ['spawnkeep', 'collected 1'],
  child_process: ['child_process', 'piped 1'],
}

/** @type {(ask: (peer: string, task: string) => Promise<number[]>) => Promise<Record<string, number>>} */
const compareFloods = (ask) =>
  interleave(
    15,
    Object.fromEntries(Object.entries(FLOODS).map(([name, [peer, task]]) => [name, () => ask(peer, task)])),
  )

/** @param {Report} report */
export async function output(report) {
  for (const { label, path } of NODES) {
    // Most programs have only one flood, and the first pays for all the memory that it touches.
    const cold = await compareFloods(async (peer, task) => {
      const worker = converse([path, here('worker.mjs'), peer])
      return worker.ask(task).finally(worker.close)
    })
    report.chart(`The first 512 MiB of output, on ${label}`, cold)
    report.ratio(
      `${label}: 512 MiB from \`dd\`, piped, the first in a fresh process`,
      cold,
      'child_process',
      1,
    )
    report.ratio(`${label}: the same, collected`, cold, 'child_process', 0.8, 'spawnkeep, collected')

    const later = async (/** @type {Workers} */ workers) => {
      const warm = await compareFloods((peer, task) => workers[peer].ask(task))
      report.ratio(`${label}: 512 MiB piped, later in the same process`, warm, 'child_process', 0.9)
      report.ratio(`${label}: the same, collected`, warm, 'child_process', 0.8, 'spawnkeep, collected')
    }
    await withWorkers(['spawnkeep', 'child_process'], later, path)

    const samples = []
    while (samples.length < 15) {
      const worker = converse([path, here('worker.mjs'), 'spawnkeep'])
      await worker.ask('piped 1')
      samples.push(...(await worker.ask('collected 1').finally(worker.close)))
    }
    const spread = { spawnkeep: Math.max(...samples), 'their median': median(samples) }
    report.ratio(
      `${label}: 512 MiB collected after a piped flood, the slowest of 15`,
      spread,
      'their median',
      1.5,
    )
  }
  await withWorkers(['spawnkeep'], async ({ spawnkeep }) => {
    await spawnkeep.ask('true 1')
    report.amount(
      'Host growth while collecting 512 MiB',
      (await spawnkeep.ask('collectedGrowth 1'))[0],
      'MiB',
      16,
    )
  })
}

/**
 * The measurements that have no target of their own against the last release, which must not be quicker.
 *
 * @param {Report} report
 */
export async function regressions(report) {
  buildLastRelease()
  const kinds = {
    '': [
      ['Event loop blocked by `spawn(spec)`', 'blocked 50', 20],
      ['`terminate()` to proof', 'terminate 20', 20],
      ['512 MiB piped', 'piped 1', 9],
      ['512 MiB collected', 'collected 1', 9],
      ['Each of 1,000 commands at once', 'many:1000 1', 5],
      ['Ending each process of a tree of 1,000', 'tree:1000 1', 5],
    ],
    ' drop-in': [['The drop-in `spawn`', 'true 50', 20]],
    ' terminal': [
      ['A terminal, open to exit', 'true 25', 12],
      ['32 MiB through a terminal', 'flood 1', 9],
    ],
  }
  for (const [kind, rows] of Object.entries(kinds)) {
    const [ours, theirs] = [`spawnkeep${kind}`, `last release${kind}`]
    await withWorkers([ours, theirs], async (workers) => {
      // A twentieth is within what two runs of one build differ by.
      for (const [work, task, rounds] of rows)
        report.ratio(work, await compare(workers, task, rounds), theirs, 1.05, ours)
    })
  }
}

/** @param {Report} report */
export async function scale(report) {
  await withWorkers(['spawnkeep'], async ({ spawnkeep }) => {
    for (const [task, work] of [
      ['many', 'Each of 1,000 commands at once'],
      ['tree', 'Ending each process of a tree of 1,000'],
    ]) {
      const times = await interleave(7, {
        spawnkeep: () => spawnkeep.ask(`${task}:1000 1`),
        'each of 100': () => spawnkeep.ask(`${task}:100 3`),
      })
      report.ratio(work, times, 'each of 100', 1.5)
    }
  })
}

/** @param {Report} report */
export async function footprint(report) {
  const { createRuntime } = await import('spawnkeep')
  const runtime = createRuntime()
  const handles = Array.from({ length: 1000 }, () => runtime.spawn({ argv: ['sleep', '60'] }))
  const keepers = (await Promise.all(handles.map(({ started }) => started))).map((pid) => stat(pid).ppid)
  const field = (path, name) =>
    Number(new RegExp(`^${name}:\\s+(\\d+)`, 'm').exec(readFileSync(path, 'utf8'))[1])
  const kib = keepers.reduce(
    (sum, pid) => sum + field(`/proc/${pid}/smaps_rollup`, 'Pss') + field(`/proc/${pid}/status`, 'VmPTE'),
    0,
  )
  report.amount(
    'Memory of each of 1,000 keepers, with page tables',
    (kib * 1.024) / keepers.length,
    'kB',
    256,
  )

  const nursery = stat(keepers[0]).ppid
  await Promise.all(handles.map((handle) => handle[Symbol.asyncDispose]()))
  await sleep(2000)
  const idle = childrenOf(nursery).map(({ pid }) => pid)
  const engine = execFileSync('sh', ['-c', 'grep -lx spawnkeep /proc/$PPID/task/*/comm'], {
    encoding: 'utf8',
  }).split('/')[4]
  const wakeUps = () =>
    [engine, nursery, ...idle].reduce(
      (sum, id) => sum + field(`/proc/${id}/status`, 'voluntary_ctxt_switches'),
      0,
    )
  const before = wakeUps()
  await sleep(3000)
  report.amount('Keepers left, 2 s after that', idle.length, '', 1)
  report.amount('Wake-ups of engine, nursery and keeper in 3 idle seconds', wakeUps() - before, '', 0)
  await runtime.dispose()
}

/** @param {Report} report */
export async function terminals(report) {
  await withWorkers(['spawnkeep terminal', 'node-pty'], async (workers) => {
    report.ratio(
      'A terminal, open to exit',
      await compare(workers, 'true 25', 12),
      'node-pty',
      0.6,
      'spawnkeep terminal',
    )
    report.ratio(
      '32 MiB through a terminal',
      await compare(workers, 'flood 1', 9),
      'node-pty',
      1,
      'spawnkeep terminal',
    )
  })
}

/** @param {Report} report */
export async function jobs(report) {
  const host = converse([process.execPath, here('flooding-jobs.mjs')])
  report.amount('Host growth with 100 flooding jobs that nobody polls', await host.read(), 'MiB', 150)
  await host.close()
}
