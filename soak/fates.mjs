// What can happen to a command in the soak. Each fate checks its own result.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readFileSync, rmSync } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { Worker } from 'node:worker_threads'
import { capabilities, createJobs, spawn } from 'spawnkeep'
import { stat } from '../__test__/support/proc.mjs'
import { AGENT_FATES } from './agent.mjs'
import { CONFINED_FATES } from './confined.mjs'
import { NAMED_FATES } from './named.mjs'

/** @typedef {{ runtime: import('spawnkeep').Runtime, cwd: string, random: (below: number) => number }} Context */

/** @type {(script: string) => string[]} */
const sh = (script) => ['sh', '-c', script]
const zeros = (/** @type {number} */ count) => ['head', '-c', String(count), '/dev/zero']

const { canConfine } = await capabilities()
let files = 0

/** @type {Record<string, (context: Context) => Promise<void>>} */
export const FATES = {
  ...CONFINED_FATES,
  ...NAMED_FATES,
  ...AGENT_FATES,
  async echoed({ runtime, cwd, random }) {
    const input = 'x'.repeat(random(100_000))
    assert.equal((await runtime.run({ argv: ['cat'], cwd, input })).stdout, input)
  },
  async spilled({ runtime, cwd, random }) {
    const size = random(400_000)
    const { output } = await runtime.run({
      argv: zeros(size),
      cwd,
      maxBytes: 1000,
      spill: { maxBytes: 300_000 },
    })
    assert.equal(output.stdout.totalBytes, size)
  },
  async terminated({ runtime, cwd, random }) {
    const handle = runtime.spawn({ argv: sh('setsid sleep 30 & sleep 30'), cwd, graceMs: random(20) })
    if (random(2)) await sleep(random(4))
    handle.terminate()
    assert.equal(await handle.waitForExit(), true)
    assert.notEqual((await handle.done).signal, null)
  },
  async 'timed out'({ runtime, cwd, random }) {
    const spec = { argv: sh("trap '' TERM; sleep 30"), cwd, graceMs: random(5) }
    assert.ok(
      (await runtime.run({ ...spec, [random(2) ? 'timeoutMs' : 'idleTimeoutMs']: 1 + random(5) })).timedOut,
    )
  },
  async stalled({ runtime, cwd, random }) {
    const handle = runtime.spawn({ argv: zeros(50_000_000), cwd })
    await once(handle.stdout, 'readable')
    if (random(2)) handle.stdout.destroy()
    await handle[Symbol.asyncDispose]()
    await handle.done
  },
  async 'read late'({ runtime, cwd, random }) {
    const size = random(200_000)
    const handle = runtime.spawn({ argv: zeros(size), cwd })
    await handle.done
    assert.equal((await buffer(handle.stdout)).length, size)
  },
  async 'failed to start'({ runtime, cwd }) {
    await assert.rejects(runtime.run({ argv: ['/no/such'], cwd, input: 'x' }), { code: 'ENOENT' })
  },
  async 'killed its keeper'({ runtime, cwd }) {
    await assert.rejects(runtime.run({ argv: sh('sleep 30 & kill -9 $PPID; wait'), cwd }), {
      code: 'KEEPER_LOST',
    })
  },
  async 'on a terminal'({ runtime, cwd, random }) {
    const size = random(30_000)
    const terminal = await runtime.spawnTerminal({ argv: zeros(size), cwd })
    assert.equal((await buffer(terminal.output)).length, size)
    await terminal.terminate()
  },
  async 'as a child'({ cwd, random }) {
    const child = spawn('sh', ['-c', 'sleep 30 & wait'], { cwd, timeout: 1 + random(5), graceMs: 5 })
    await once(child, 'close')
    assert.equal(await child.waitForExit(), true)
  },
  async 'over a limit'({ runtime, cwd, random }) {
    const [limit, treeLimits] = random(2) ? ['processes', { processes: 1 }] : ['memory', { memoryBytes: 1 }]
    const { endedBy, treeUsage } = await runtime.run({ argv: sh('sleep 30 & wait'), cwd, treeLimits })
    assert.deepEqual([endedBy, treeUsage.cpuMs > 0], [limit, true])
  },
  async confined({ runtime, cwd }) {
    const running = runtime.run({
      argv: sh(': >file'),
      cwd,
      confine: { write: [], network: 'deny' },
      check: true,
    })
    await assert.rejects(running, { code: canConfine ? 'COMMAND_FAILED' : 'UNSUPPORTED' })
  },
  async 'in a shell session'({ runtime, cwd, random }) {
    const session = await runtime.createShellSession({ cwd, graceMs: random(5) })
    try {
      await session.run('a=old z=old; sleep 30 >/dev/null 2>&1 &')
      const { timedOut } = await session.run('a=new z=new', { timeoutMs: 1 + random(5) })
      assert.equal((await session.run('echo $a $z')).stdout, timedOut ? 'old old\n' : 'new new\n')
    } finally {
      await session.dispose()
    }
  },
  async 'rendered as plain text'({ runtime, cwd, random }) {
    const input = (async function* () {
      for (let left = random(4); left > 0; left--) yield '\u001B[32mworking\u001B[0m\r'.repeat(random(500))
      yield '\u001B[Kdone\n'
    })()
    assert.equal((await runtime.run({ argv: ['cat'], cwd, input, plain: true })).stdout, 'done\n')
  },
  async overflowed({ runtime, cwd, random }) {
    const spec = { argv: zeros(50_000_000), cwd, encoding: 'buffer', maxBytes: 1 + random(10_000) }
    await assert.rejects(runtime.run(spec), { code: 'OUTPUT_LIMIT' })
  },
  async 'on a screen'({ runtime, cwd }) {
    const terminal = await runtime.spawnTerminal({
      argv: ['cat'],
      cwd,
      screen: true,
      collect: { maxBytes: 99 },
    })
    await terminal.press('a', 'Enter')
    await terminal.waitFor({ output: /a\s+a/ })
    assert.deepEqual((await terminal.screen()).lines.slice(0, 2), ['a', 'a'])
    await terminal.terminate()
  },
  async 'watched until its last screen'({ runtime, cwd, random }) {
    const last = 1 + random(3000)
    const terminal = await runtime.spawnTerminal({
      argv: ['seq', String(last)],
      cwd,
      screen: { scrollback: 50 },
    })
    let newest
    for await (newest of terminal.screens({ styles: true }));
    assert.equal(newest.lines.findLast(Boolean), String(last))
  },
  async 'terminated behind its renderer'({ runtime, cwd, random }) {
    const terminal = await runtime.spawnTerminal({ argv: ['yes', '\u001B#8'], cwd, screen: true })
    await sleep(random(10))
    await terminal.terminate()
  },
  async 'printing binary data'({ runtime, cwd, random }) {
    const { output } = await runtime.run({ argv: zeros(100 + random(400_000)), cwd, plain: true })
    assert.equal(output.stdout.binary, true)
  },
  async 'questioned as it exits'({ runtime, cwd }) {
    const handle = runtime.spawn({ argv: ['true'], cwd })
    const ready = assert.rejects(handle.waitFor({ port: true }), { code: 'NOT_READY' })
    const [ports, { cpuMs }] = await Promise.all([handle.ports(), handle.treeUsage(), ready, handle.done])
    assert.deepEqual([ports, cpuMs >= 0], [[], true])
  },
  async 'with a file and a channel'({ runtime, cwd }) {
    const file = `${cwd}/log-${files++}`
    const stdio = { stdout: { file }, extra: { 7: 'pipe' } }
    const handle = runtime.spawn({ argv: sh('read word <&7; echo $word; echo pong >&7'), cwd, stdio })
    handle.extra[7].end('ping\n')
    assert.equal(String(await buffer(handle.extra[7])), 'pong\n')
    await handle.waitFor({ output: 'ping' })
    await handle.waitForExit()
    assert.equal(readFileSync(file, 'utf8'), 'ping\n')
    rmSync(file)
  },
  async 'as a job'({ runtime, cwd }) {
    const jobs = createJobs({ runtime })
    const id = jobs.start('soak', { argv: sh('echo at 42; exec sleep 30'), cwd, plain: true })
    assert.equal((await jobs.poll('soak', id, { until: /at (\d+)\n/, waitMs: 30_000 })).match[1], '42')
    await jobs.shutdown()
  },
}

/** @param {Context} context */
export async function ordinary({ runtime, cwd, random }) {
  const word = String(random(1_000_000))
  assert.equal((await runtime.run({ argv: ['/bin/echo', word], cwd })).stdout, `${word}\n`)
}

/**
 * Terminates a worker in the middle of its commands' output.
 *
 * @param {string} cwd
 */
export async function terminateWorker(cwd) {
  const source = `
    const { parentPort, workerData: { cwd, entry } } = require('node:worker_threads')
    const { run, spawn } = require(entry)
    run({ argv: ['timeout', '30', 'yes'], cwd, spill: { maxBytes: 1e6 } })
    spawn({ argv: ['timeout', '30', 'yes'], cwd }).stdout.resume().once('data', () => parentPort.postMessage(0))`
  const entry = new URL('../dist/index.cjs', import.meta.url).pathname
  const worker = new Worker(source, { eval: true, workerData: { cwd, entry } })
  await once(worker, 'message')
  await worker.terminate()
}

/**
 * Kills the nursery under a running command, which must end as usual; and then runs another.
 *
 * @param {import('spawnkeep').Runtime} runtime
 * @param {string} cwd
 */
export async function killNursery(runtime, cwd) {
  const handle = runtime.spawn({ argv: ['sleep', '30'], cwd })
  const nursery = stat(stat(handle.pid).ppid).ppid
  process.kill(nursery, 'SIGKILL')
  while (stat(nursery)) await sleep(1)
  await handle[Symbol.asyncDispose]()
  assert.equal((await runtime.run({ argv: ['true'], cwd })).exitCode, 0)
}
