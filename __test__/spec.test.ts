import { createJobs, createRuntime, FrameDecoder, run, spawn, spawnTerminal } from 'spawnkeep'
import { expect, test } from 'vitest'
import { failureOf, ownRuntime } from './support/index.ts'

const argv = ['true']
const expectError = (error, kind, field) =>
  expect([error.constructor, error.message]).toEqual([kind, expect.stringContaining(field)])

test.for([
  [{}, TypeError, 'argv'],
  [{ argv: 'ls -l' }, TypeError, 'argv'],
  [{ argv: [] }, TypeError, 'argv'],
  [{ argv: [''] }, TypeError, 'argv'],
  [{ argv: ['echo', 1] }, TypeError, 'argv[1]'],
  [{ argv: ['echo', 'a\0b'] }, TypeError, 'argv[1]'],
  [{ argv, timeout: 5 }, TypeError, "'timeout'"],
  [{ argv, cwd: '' }, TypeError, 'cwd'],
  [{ argv, cwd: new URL('https://example.com') }, TypeError, 'cwd'],
  [{ argv, env: { A: 1 } }, TypeError, 'env.A'],
  [{ argv, env: { 'A=B': '' } }, TypeError, 'env'],
  [{ argv, env: new Map() }, TypeError, 'env'],
  [{ argv, inheritEnv: true }, TypeError, 'inheritEnv'],
  [{ argv, graceMs: -1 }, RangeError, 'graceMs'],
  [{ argv, graceMs: NaN }, RangeError, 'graceMs'],
  [{ argv, timeoutMs: 2 ** 31 }, RangeError, 'timeoutMs'],
  [{ argv, idleTimeoutMs: 0 }, RangeError, 'idleTimeoutMs'],
  [{ argv, drainMs: '5' }, TypeError, 'drainMs'],
  [{ argv, signal: 'SIGTERM' }, TypeError, 'signal'],
  [{ argv, leftovers: 'kill' }, TypeError, 'leftovers'],
  [{ argv, user: -1 }, RangeError, 'user'],
  [{ argv, nice: 20 }, RangeError, 'nice'],
  [{ argv, oomScoreAdj: 1.5 }, RangeError, 'oomScoreAdj'],
  [{ argv, limits: { memory: 1 } }, TypeError, "'memory'"],
  [{ argv, limits: { cpuSeconds: 0 } }, RangeError, 'limits.cpuSeconds'],
  [{ argv, cgroup: 'relative' }, TypeError, 'cgroup'],
])('every way of starting refuses %j', async ([spec, kind, field]) => {
  const runtime = ownRuntime()
  for (const start of [
    async () => runtime.spawn(spec),
    () => runtime.run(spec),
    () => runtime.spawnTerminal(spec),
  ]) {
    expectError(await failureOf(start()), kind, field)
  }
  expect(runtime.list()).toEqual([])
})

test.for([
  [() => spawn({ argv, stdio: 'pipe' }), TypeError, 'stdio'],
  [() => spawn({ argv, stdio: { stdin: { data: 5 } } }), TypeError, 'stdio.stdin.data'],
  [() => spawn({ argv, stdio: { stdout: 'stdout' } }), TypeError, 'stdio.stdout'],
  [() => spawn({ argv, stdio: { stdout: null } }), TypeError, 'stdio.stdout'],
  [() => spawn({ argv, stdio: { stderr: { maxBytes: Infinity } } }), RangeError, 'stdio.stderr.maxBytes'],
  [
    () => spawn({ argv, stdio: { stdout: { maxBytes: 1, spill: {} } } }),
    TypeError,
    'stdio.stdout.spill.maxBytes',
  ],
  [
    () => spawn({ argv, idleTimeoutMs: 5, stdio: { stdout: 'ignore', stderr: 'stdout' } }),
    TypeError,
    'idleTimeoutMs',
  ],
  [() => spawn({ argv }).kill('TERM'), TypeError, 'signal'],
  [
    () => spawn({ argv, stdio: { stdout: { maxBytes: 1 } } }).collected.stdout.readFrom(-1),
    RangeError,
    'byte',
  ],
  [() => run({ argv, maxBytes: 10, headBytes: 11 }), RangeError, 'headBytes'],
  [() => run({ argv, onOutput: true }), TypeError, 'onOutput'],
  [() => spawnTerminal({ argv, rows: 0 }), RangeError, 'rows'],
  [() => createRuntime({ transport: 'ssh' }), TypeError, 'transport'],
  [() => createJobs({ maxJobs: 0 }), RangeError, 'maxJobs'],
  [() => createJobs().start(1, { argv }), TypeError, 'owner'],
  [() => new FrameDecoder({ completion: 'a\nb' }), TypeError, 'completion'],
])('bad input names its field: %s', async ([call, kind, field]) => {
  expectError(await failureOf(Promise.resolve().then(call)), kind, field)
})

test('values at the edges of their ranges get through to the engine', async () => {
  const spill = { maxBytes: Number.MAX_SAFE_INTEGER }
  const result = await run({
    argv: ['echo', '\uD800'],
    graceMs: 0.5,
    timeoutMs: 2 ** 31 - 1,
    maxBytes: 0,
    spill,
    env: { A: undefined },
    signal: undefined,
  })
  expect(result.output.stdout).toEqual({ totalBytes: 4, omittedBytes: 4, spillPath: expect.any(String) })
})

test('many commands can share a signal without a warning', async () => {
  const [controller, warnings] = [new AbortController(), []]
  process.on('warning', (warning) => warnings.push(warning))
  const runs = Array.from({ length: 30 }, () => run({ argv: ['sleep', '20'], signal: controller.signal }))
  controller.abort()
  expect([(await Promise.all(runs)).every(({ cancelled }) => cancelled), warnings]).toEqual([true, []])
})
