// Runs many commands with seeded, random fates, and checks that nothing is left and memory is flat.
//
//   npm run soak -- [--commands 100000] [--seed 1] [--ordinary 0] [--only TEXT]
//
// `--ordinary` is the percentage of commands that only print a word. They are quick, which suits a long run.
// `--only` keeps to the fates whose names hold that text.

import assert from 'node:assert/strict'
import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { createRuntime, execFile } from 'spawnkeep'
import { descendants, livingIn } from '../__test__/support/proc.mjs'
import { FATES, killNursery, ordinary, terminateWorker } from './fates.mjs'
import { disturbNamedTrees } from './named.mjs'

const { values } = parseArgs({
  options: {
    commands: { type: 'string', default: '100000' },
    seed: { type: 'string', default: '1' },
    ordinary: { type: 'string', default: '0' },
    only: { type: 'string', default: '' },
  },
})
const fates = Object.entries(FATES).filter(([name]) => name.includes(values.only))
const ROUNDS = 10
const LANES = 8
/** A nursery and a keeper for each of two runtimes, and the witness. */
const IDLE_HELPERS = 5
const MAX_SPILL_BYTES = 8 << 20
/** What the second half of the run may add to the host's memory. */
const MAX_GROWTH_MIB = 24

/**
 * Each command has a generator of its own, so that a seed fixes its fate however the lanes interleave.
 *
 * @param {number} index
 * @returns {(below: number) => number}
 */
function generator(index) {
  let state = Math.imul(Number(values.seed), 0x9e_37_79_b9) ^ Math.imul(index, 0x85_eb_ca_6b)
  return (below) => {
    state = Math.imul(state ^ (state >>> 15), 0x2c_1b_3c_6d) + 0x6d_2b_79_f5
    return ((state ^ (state >>> 13)) >>> 0) % below
  }
}

/** Waits for the pools to shrink, and returns what is then held. */
async function settle() {
  // A keeper that has just been asked for may not show yet. Pools shrink after a second in any case.
  await sleep(1000)
  for (let tries = 0; tries < 100 && descendants().length > IDLE_HELPERS; tries++) await sleep(50)
  for (let pass = 0; pass < 3; pass++) await sleep(10, globalThis.gc())
  return {
    processes: descendants(),
    descriptors: readdirSync('/proc/self/fd').length,
    mib: process.memoryUsage.rss() / 2 ** 20,
  }
}

/**
 * A namespace lasts only while a process is in it, or holds a descriptor of it.
 *
 * @param {{ pid: number }} helper
 */
function holdsNamespace({ pid }) {
  const isInOther = (kind) =>
    readlinkSync(`/proc/${pid}/ns/${kind}`) !== readlinkSync(`/proc/self/ns/${kind}`)
  const isNamespace = (fd) => /^(user|mnt|net):/.test(readlinkSync(`/proc/${pid}/fd/${fd}`))
  return ['user', 'mnt', 'net'].some(isInOther) || readdirSync(`/proc/${pid}/fd`).some(isNamespace)
}

const [cwd, spills] = ['cwd', 'spills'].map((name) => mkdtempSync(join(tmpdir(), `spawnkeep-soak-${name}-`)))
process.env.TMPDIR = spills
const runtime = createRuntime({ maxSpillBytes: MAX_SPILL_BYTES })
const mounts = readFileSync('/proc/self/mountinfo', 'utf8')
const tally = new Map()
const history = []
let next = 0

/** @param {number} until */
async function lane(until) {
  while (next < until) {
    const index = next++
    const random = generator(index)
    const isOrdinary = random(100) < Number(values.ordinary)
    const [name, fate] = isOrdinary ? ['ordinary', ordinary] : fates[random(fates.length)]
    const watchdog = setTimeout(() => assert.fail(`command ${index} (${name}) hangs`), 60_000)
    await fate({ runtime, cwd, random }).catch((cause) =>
      Promise.reject(new Error(`command ${index} (${name}) failed`, { cause })),
    )
    clearTimeout(watchdog)
    tally.set(name, (tally.get(name) ?? 0) + 1)
  }
}

for (let round = 1; round <= ROUNDS; round++) {
  const until = Math.round((Number(values.commands) * round) / ROUNDS)
  const disturbances = [terminateWorker(cwd), disturbNamedTrees({ runtime, cwd, random: generator(-round) })]
  await Promise.all([...Array.from({ length: LANES }, () => lane(until)), ...disturbances])
  await killNursery(runtime, cwd)
  await execFile('true').done
  const held = await settle()
  history.push(held)
  console.log(
    `${next} commands: ${held.processes.length} helper processes, ${held.descriptors} descriptors, ${held.mib.toFixed(0)} MiB`,
  )
  assert.deepEqual([livingIn(cwd), runtime.list()], [[], []], 'a process is left')
  assert.deepEqual(
    held.processes.filter(({ state }) => state === 'Z'),
    [],
    'a zombie is left',
  )
  assert.ok(
    held.processes.length <= IDLE_HELPERS,
    `the pools have not shrunk: ${held.processes.map(({ name }) => name)}`,
  )
  assert.deepEqual(held.processes.filter(holdsNamespace), [], 'a namespace is left')
  assert.equal(readFileSync('/proc/self/mountinfo', 'utf8'), mounts, 'a mount is left')
  assert.equal(held.descriptors, history[0].descriptors, 'a descriptor is left')
}

const lowest = (rounds) => Math.min(...rounds.map(({ mib }) => mib))
const growth = lowest(history.slice(-2)) - lowest(history.slice(ROUNDS / 2 - 2, ROUNDS / 2))
assert.ok(growth < MAX_GROWTH_MIB, `the host grew by ${growth.toFixed(0)} MiB in the second half`)
await runtime.dispose()
assert.deepEqual(readdirSync(spills), [], 'a spill file is left')
for (const folder of [cwd, spills]) rmSync(folder, { recursive: true })
console.log(Object.fromEntries(tally))
console.log(`soak passed: seed ${values.seed}, ${growth.toFixed(1)} MiB of growth in the second half`)
