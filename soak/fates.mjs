// What can happen to a command in the soak. Each fate checks its own result.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { Worker } from 'node:worker_threads'
import { spawn } from 'spawnkeep'
import { stat } from '../__test__/support/proc.mjs'

/** @typedef {{ runtime: import('spawnkeep').Runtime, cwd: string, random: (below: number) => number }} Context */

/** @type {(script: string) => string[]} */
const sh = (script) => ['sh', '-c', script]
const zeros = (/** @type {number} */ count) => ['head', '-c', String(count), '/dev/zero']

/** @type {Record<string, (context: Context) => Promise<void>>} */
export const FATES = {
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
