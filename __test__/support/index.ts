import { spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { chmodSync, mkdtempSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { createRuntime } from 'spawnkeep'
import { expect, onTestFinished, vi } from 'vitest'
import { hosts } from '../../scripts/hosts.mjs'
import { isAlive, livingIn } from './proc.mjs'

export * from './proc.mjs'

/** What npm may need to reach its registry. With it, Node takes three times as long to start, so nothing else gets it. */
export const forRegistry = { NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS }
delete process.env.NODE_EXTRA_CA_CERTS

export const repository = fileURLToPath(new URL('../..', import.meta.url))
/** A folder in which `spawnkeep` resolves to a copy of the package. */
export const stage = process.env.SPAWNKEEP_TEST_ROOT
export const { nodes, bun, deno, pnpm } = hosts()
export const everyHost = bun ? [...nodes, { name: 'bun', path: bun }] : nodes
export const isRoot = () => process.getuid?.() === 0

export const bash = (script, ...args) => ['bash', '-c', script, 'bash', ...args]

export const digest = (bytes) => createHash('sha1').update(bytes).digest('hex')
/** What `seq` prints. */
export const sequence = (count) =>
  Buffer.from(Array.from({ length: count }, (_, index) => `${index + 1}\n`).join(''))

export function scratch() {
  const dir = mkdtempSync(join(stage, 's-'))
  chmodSync(dir, 0o777)
  return dir
}

export function write(dir, name, text, mode = 0o644) {
  writeFileSync(join(dir, name), text, { mode })
  return join(dir, name)
}

/** For states that announce themselves with no event, such as those in /proc. */
export const eventually = (check, timeout = 15_000) => vi.waitFor(check, { timeout, interval: 5 })

export const sleepersIn = (dir, count) =>
  eventually(() =>
    expect(livingIn(dir).filter(({ name }) => name === 'sleep').length).toBeGreaterThanOrEqual(count),
  )

export const emptied = (dir) => eventually(() => expect(livingIn(dir)).toEqual([]))

/** Ends what a test has left in `dir` on purpose. */
export function reapAfterTest(dir) {
  onTestFinished(() => {
    for (const { pid } of livingIn(dir)) if (isAlive(pid)) process.kill(pid, 'SIGKILL')
  })
}

export function ownRuntime(options) {
  const runtime = createRuntime(options)
  onTestFinished(() => runtime.dispose().catch(() => {}))
  return runtime
}

/** Resolves with the collected text, once it matches. */
export async function seen(reader, pattern, from = 0) {
  let text = ''
  for await (const read of reader.follow(from)) {
    text += read.text
    if (typeof pattern === 'string' ? text.includes(pattern) : pattern.test(text)) return text
  }
  throw new Error(`the output ended without ${pattern}: ${JSON.stringify(text)}`)
}

export const failureOf = (promise) =>
  promise.then(
    (value) => expect.unreachable(`resolved with ${JSON.stringify(value)}`),
    (error) => error,
  )

/** Starts a script as a host of its own, through Node's real child_process. `sk` is the package. */
export function startHost(
  script,
  {
    path = join(stage, process.platform === 'win32' ? 'node.exe' : 'node'),
    flags = [],
    env = {},
    args = [],
    prelude = "import sk from 'spawnkeep'",
    ...options
  } = {},
) {
  const home = scratch()
  const file = write(home, 'host.mjs', `${prelude}\n${script}`)
  const child = spawn(path, [...flags, file, ...args], {
    cwd: home,
    env: { ...process.env, ...env },
    timeout: 60_000,
    killSignal: 'SIGKILL',
    ...options,
  })
  onTestFinished(() => void child.kill('SIGKILL'))
  let [stdout, stderr] = ['', '']
  child.stdout.on('data', (chunk) => (stdout += chunk))
  child.stderr.on('data', (chunk) => (stderr += chunk))
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  const ended = once(child, 'close').then(([code, signal]) => ({ code, signal, stdout, stderr }))
  return {
    child,
    home,
    ended,
    line: async () => (await lines.next()).value ?? expect.unreachable((await ended).stderr),
  }
}

/** Runs a script to its own end, and parses the JSON that it prints. */
export async function inHost(script, options) {
  const { code, signal, stdout, stderr } = await startHost(script, options).ended
  expect({ code, signal }, stderr).toEqual({ code: 0, signal: null })
  return JSON.parse(stdout)
}
