import {
  CommandError,
  createJobs,
  createRuntime,
  FrameDecoder,
  resolveShell,
  run,
  spawn,
  spawnTerminal,
} from 'spawnkeep'
import { expect, test } from 'vitest'
import { failureOf, ownRuntime } from '../support/index.ts'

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
  [{ argv, keepEnv: 'PATH' }, TypeError, 'keepEnv'],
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
  [() => run({ argv }, { cwd: '/' }), TypeError, 'all options belong in the spec'],
  [() => spawn({ argv }, { cwd: '/' }), TypeError, 'all options belong in the spec'],
  [() => spawnTerminal({ argv }, ['-l']), TypeError, 'all options belong in the spec'],
  [() => run({ argv, encoding: 'base64' }), TypeError, 'encoding'],
  [() => run({ argv, encoding: 'buffer', plain: true }), TypeError, 'plain'],
  [() => run({ argv, plain: { maxLineChars: 0 } }), RangeError, 'plain.maxLineChars'],
  [() => run({ argv, overflow: 'drop' }), TypeError, 'overflow'],
  [() => run({ argv, input: ['a'] }), TypeError, 'input'],
  [() => spawn({ argv, stdio: { extra: { 2: 'pipe' } } }), RangeError, 'stdio.extra'],
  [() => spawn({ argv, stdio: { extra: { 3: 'inherit' } } }), TypeError, 'stdio.extra[3]'],
  [() => spawn({ argv, stdio: { stdout: { file: '' } } }), TypeError, 'stdio.stdout.file'],
  [() => spawn({ argv }).waitFor({}), TypeError, 'output, port'],
  [() => spawn({ argv }).waitFor({ output: 'x' }), TypeError, 'collected'],
  [() => spawn({ argv }).waitFor({ port: 0 }), RangeError, 'port'],
  [() => spawn({ argv }).waitFor({ http: 'health' }), TypeError, "begins with '/'"],
  [() => spawnTerminal({ argv, screen: { scrollback: 100_001 } }), RangeError, 'screen.scrollback'],
  [async () => (await spawnTerminal({ argv })).paste('x'), TypeError, 'screen: true'],
  [async () => (await spawnTerminal({ argv })).screens(), TypeError, 'screen: true'],
  [() => spawnTerminal({ argv, screen: true, cols: 1001 }), RangeError, 'cols'],
  [async () => (await spawnTerminal({ argv })).screen(), TypeError, 'screen: true'],
  [async () => (await spawnTerminal({ argv })).press('hello'), TypeError, 'keys[0]'],
  [() => createRuntime({ defaults: { argv } }), TypeError, "'argv'"],
  [() => createRuntime({ defaults: { graceMs: -1 } }), RangeError, 'graceMs'],
  [() => resolveShell({ prefer: 'fish' }), TypeError, 'prefer'],
  [() => createJobs().start('a', { argv, terminal: { rows: 0 } }), RangeError, 'rows'],
  [() => createJobs().poll('a', '', { wakeOn: ['idle'] }), TypeError, 'wakeOn[0]'],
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
  expect(result.output.stdout).toEqual({
    totalBytes: 4,
    omittedBytes: 4,
    ended: true,
    spillPath: expect.any(String),
  })
})

test('run and spawn can be given to map', async () => {
  const specs = [{ argv }, { argv: ['false'] }]
  const outcomes = await Promise.all([...specs.map(run), ...specs.map(spawn).map(({ done }) => done)])
  expect(outcomes.map(({ exitCode }) => exitCode)).toEqual([0, 1, 0, 1])
})

test('every coded error is a CommandError, but a bad spec is not', async () => {
  const disposed = createRuntime()
  await disposed.dispose()
  const calls = [
    () => run({ argv: ['no-such-program'] }),
    () => disposed.run({ argv }),
    () => createJobs().poll('a', ''),
    async () => new FrameDecoder().push('?\n'),
    () => run({}),
  ]
  const errors = await Promise.all(calls.map((call) => failureOf(call())))
  expect(errors.map((error) => [error.code, error instanceof CommandError])).toEqual([
    ['ENOENT', true],
    ['DISPOSED', true],
    ['UNKNOWN_JOB', true],
    ['BAD_FRAME', true],
    ['ERR_INVALID_ARG_TYPE', false],
  ])
})

test('many commands can share a signal without a warning', async () => {
  const [controller, warnings] = [new AbortController(), []]
  process.on('warning', (warning) => warnings.push(warning))
  const runs = Array.from({ length: 30 }, () => run({ argv: ['sleep', '20'], signal: controller.signal }))
  controller.abort()
  expect([(await Promise.all(runs)).every(({ cancelled }) => cancelled), warnings]).toEqual([true, []])
})
