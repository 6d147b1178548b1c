// What can happen to a named tree in the soak.

import assert from 'node:assert/strict'
import { execFile, spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { createRuntime } from 'spawnkeep'
import { viaCommand } from 'spawnkeep/remote'
import { stat } from '../__test__/support/proc.mjs'
import { recordIn } from '../__test__/support/records.mjs'

/** @typedef {import('./fates.mjs').Context} Context */

// The user's own named trees stay out of it.
const scratch = mkdtempSync(`${tmpdir()}/sk-named-`)
const folder = (process.env.SPAWNKEEP_NAMED_DIR = `${scratch}/n`)
process.once('exit', () => rmSync(scratch, { recursive: true }))

const ENTRY = new URL('../dist/index.cjs', import.meta.url).pathname
const WITH_DAEMON = ['sh', '-c', 'setsid sleep 30 & sleep 30']
const QUIET = { stdout: 'ignore', stderr: 'ignore' }
let names = 0

/** @type {Record<string, (context: Context) => Promise<void>>} */
export const NAMED_FATES = {
  async 'found by its name'({ runtime, cwd, random }) {
    const name = `soak ${names++}`
    const spec = { name, argv: WITH_DAEMON, cwd, graceMs: random(5) }
    const handle = runtime.spawn(spec)
    const [{ ppid: keeper }] = await handle.processes()
    await assert.rejects(runtime.spawn(spec).done, { code: 'NAME_TAKEN' })
    const tree = await runtime.attach(name)
    await tree.treeUsage()
    const fate = random(4)
    if (fate === 0) writeFileSync(recordIn(folder, name), 'damaged')
    if (fate === 1) {
      process.kill(keeper, 'SIGKILL')
      await assert.rejects(tree.waitForExit(), { code: 'KEEPER_LOST' })
    } else {
      ;(fate === 2 ? handle : tree).terminate()
      assert.equal(await tree.waitForExit(), true)
    }
    assert.equal(await handle.waitForExit(), true)
    await expectFree(runtime, name)
  },
}

/**
 * The fates that need a process or a link of their own. They are slow, so each happens a few times in a round.
 *
 * @param {Context} context
 */
export async function disturbNamedTrees(context) {
  for (let count = 0; count < 3; count++) await killHostAndCaller(context)
  await cutLink(context)
  await fillDisk()
}

/**
 * Kills a host at some step of its start and release, and then a process that has begun to end the tree.
 *
 * @param {Context} context
 */
async function killHostAndCaller({ runtime, cwd, random }) {
  const name = `soak ${names++}`
  const die = `for (const end = performance.now() + data.ms; performance.now() < end;); process.kill(process.pid, 'SIGKILL')`
  const spec = { name, argv: WITH_DAEMON, cwd, graceMs: 5, stdio: QUIET }
  await inHost(`sk.spawn(data.spec).release(); ${die}`, { spec, ms: random(30) })
  await inHost(`(await sk.attach(data.name))?.terminate(); ${die}`, { name, ms: random(3) })
  const tree = await runtime.attach(name)
  tree?.terminate()
  assert.equal((await tree?.waitForExit()) ?? true, true)
  await expectFree(runtime, name)
}

/** @param {Context} context */
async function cutLink({ cwd }) {
  const name = `soak ${names++}`
  const far = createRuntime({ transport: viaCommand(['sh'], { env: { XDG_CACHE_HOME: scratch } }) })
  const handle = far.spawn({ name, argv: WITH_DAEMON, cwd, stdio: QUIET })
  const nursery = stat(stat(await handle.started).ppid).ppid
  await handle.release()
  const lost = await far.attach(name)
  process.kill(stat(nursery).ppid, 'SIGKILL')
  await assert.rejects(lost.exited, { code: 'TRANSPORT_LOST' })
  const tree = await far.attach(name)
  tree.terminate()
  assert.equal(await tree.waitForExit(), true)
  await expectFree(far, name)
  await far.dispose()
}

const disk = `${scratch}/disk`
mkdirSync(disk)
const ON_OWN_DISK = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o size=64k none "$0" && exec "$@"', disk]
const canMount = spawnSync(ON_OWN_DISK[0], [...ON_OWN_DISK.slice(1), 'true']).status === 0

/** It needs user namespaces, for a small disk of its own. */
async function fillDisk() {
  if (!canMount) return
  const script = `process.env.SPAWNKEEP_NAMED_DIR = data + '/n'
    const first = sk.spawn({ name: 'a', argv: ['sleep', '30'] })
    await first.started
    await require('fs/promises').writeFile(data + '/filler', Buffer.alloc(1 << 20)).catch(() => {})
    const { code } = await sk.spawn({ name: 'b', argv: ['true'] }).done.catch((error) => error)
    await first[Symbol.asyncDispose]()
    console.log(code, (await (await sk.attach('a')).exited).signal)`
  assert.equal(await inHost(script, disk, ON_OWN_DISK), 'ENOSPC SIGTERM\n')
}

/** @type {(runtime: import('spawnkeep').Runtime, name: string) => Promise<void>} */
async function expectFree(runtime, name) {
  const again = runtime.spawn({ name, argv: ['true'] })
  assert.deepEqual([(await again.done).exitCode, await again.waitForExit()], [0, true])
  rmSync(recordIn(folder, name))
}

/**
 * Runs a script that has `sk` and `data` in a host of its own, and gives what it has printed. It may kill itself.
 *
 * @type {(script: string, data: unknown, prefix?: string[]) => Promise<string>}
 */
function inHost(script, data, prefix = []) {
  const program = `(async (sk, data) => { ${script} })(require(process.argv[1]), JSON.parse(process.argv[2]))`
  const [file, ...args] = [...prefix, process.execPath, '-e', program, ENTRY, JSON.stringify(data)]
  return new Promise((resolve, reject) =>
    execFile(file, args, { timeout: 60_000 }, (error, stdout) =>
      error && error.signal !== 'SIGKILL' ? reject(error) : resolve(stdout),
    ),
  )
}
