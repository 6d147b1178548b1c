import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'

/** @type {(work: () => unknown) => Promise<number>} Milliseconds. */
export async function time(work) {
  const began = performance.now()
  await work()
  return performance.now() - began
}

/** @type {(samples: number[]) => number} */
export const median = (samples) => samples.toSorted((a, b) => a - b)[samples.length >> 1]

/** @type {(work: () => Promise<unknown>) => Promise<number>} The most that the resident set grows, in MiB. */
export async function growthDuring(work) {
  const before = process.memoryUsage.rss()
  let peak = before
  const sample = () => (peak = Math.max(peak, process.memoryUsage.rss()))
  const sampler = setInterval(sample, 5)
  await work().finally(() => clearInterval(sampler))
  return (sample() - before) / 2 ** 20
}

/**
 * A process that answers each line with a line of JSON.
 *
 * @param {string[]} argv
 * @returns {{ pid: number, read: () => Promise<any>, ask: (line: string) => Promise<any>, close: () => Promise<unknown> }}
 */
export function converse([file, ...args]) {
  const child = spawn(file, args, { stdio: ['pipe', 'pipe', 'inherit'], timeout: 900_000 })
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  const exit = once(child, 'exit')
  const read = async () => JSON.parse((await lines.next()).value)
  return {
    pid: child.pid,
    read,
    ask: (line) => (child.stdin.write(`${line}\n`), read()),
    // It is not left to call `process.exit()`, where Node 24 can deadlock with its own compiler thread.
    close: () => (child.kill('SIGKILL'), exit),
  }
}

/**
 * Takes turns among the entries, so that a change in the machine's speed falls on all alike.
 * The first round warms up, and is not counted.
 *
 * @param {number} rounds
 * @param {Record<string, () => Promise<number | number[]>>} entries
 * @returns {Promise<Record<string, number>>} Each entry's median.
 */
export async function interleave(rounds, entries) {
  const samples = Object.fromEntries(Object.keys(entries).map((name) => [name, []]))
  for (let round = 0; round <= rounds; round++) {
    for (const [name, take] of Object.entries(entries)) {
      const taken = await take()
      if (round > 0) samples[name].push(...[taken].flat())
    }
  }
  return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values)]))
}

/** @type {(name: string) => string} */
export const here = (name) => new URL(name, import.meta.url).pathname
