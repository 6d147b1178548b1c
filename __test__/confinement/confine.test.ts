// Confinement and tree limits on this machine. The conformance suite has what holds on every runtime.

import { execFileSync, spawn as nodeSpawn } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { capabilities, run, spawn, spawnTerminal } from 'spawnkeep'
import { describe, expect, onTestFinished, test } from 'vitest'
import { compiled } from '../support/broker.ts'
import { SYSTEM } from '../support/confinement.ts'
import { refusing } from '../support/faults.ts'
import {
  bash,
  emptied,
  inHost,
  isRoot,
  repository,
  scratch,
  sleepersIn,
  stage,
  startHost,
  write,
} from '../support/index.ts'

const doors = `${scratch()}/side-doors`
execFileSync('cc', [`${repository}__test__/fixtures/side-doors.c`, '-o', doors])

describe.runIf(process.env.CI || (await capabilities()).canConfine)('confine', () => {
  test.for(['io_uring', 'i386', 'high-bits', 'trace'])(
    '%s is no way to the network',
    async (door, { skip }) => {
      const outsider = nodeSpawn('sleep', ['25'])
      onTestFinished(() => void outsider.kill())
      const works = async (confine) =>
        (await run({ argv: [doors, door, `${outsider.pid}`], confine })).exitCode === 0
      skip(!(await works(undefined)), 'this kernel has closed it already')
      expect(await works({ network: 'deny' })).toBe(false)
    },
  )

  test.for(['stdin', 'stdout'])(
    "a command cannot type into the host's terminal through %s",
    async (stream, { skip }) => {
      const script = `const works = async (confine) =>
        (await require('spawnkeep').spawn({ argv: [process.argv[1], 'type', '${stream === 'stdin' ? 0 : 1}'], stdio: { ${stream}: 'inherit' }, confine }).done).exitCode === 0
      works().then(async (free) => console.log(free, await works({ write: [] })))`
      const host = await spawnTerminal({
        argv: [`${stage}/node`, '-e', script, doors],
        cwd: stage,
        env: { NO_COLOR: '1' },
      })
      const output = (await text(host.output)).trim()
      skip(output === 'false false', 'this kernel has closed it already')
      expect(output).toBe('true false')
    },
  )

  test("a command cannot read an outsider's environment", async () => {
    const outsider = nodeSpawn('sleep', ['25'], { env: { CANARY: 'mine' } })
    onTestFinished(() => void outsider.kill())
    const read = async (confine) =>
      (await run({ argv: ['cat', `/proc/${outsider.pid}/environ`], confine })).stdout
    expect([await read(undefined), await read({ write: [] })]).toEqual(['CANARY=mine\0', ''])
  })

  test("root keeps its say over other users' files, and no program gives it more", async ({ skip }) => {
    skip(!isRoot())
    const script =
      'mkdir -m 700 theirs && chown nobody theirs && touch theirs/new && grep ^Cap[PEB] /proc/self/status'
    const { stdout } = await run({
      argv: bash(script),
      cwd: scratch(),
      confine: { write: ['.'] },
      check: true,
    })
    const beyondKept = stdout.match(/[\da-f]{16}/g).map((set) => BigInt(`0x${set}`) & ~0x200024fbn)
    expect(beyondKept).toEqual([0n, 0n, 0n])
  })

  test('root cannot make a device in a place that it may write', async ({ skip }) => {
    const works = async (confine) =>
      (await run({ argv: ['mknod', 'zero', 'c', '1', '5'], cwd: scratch(), confine })).exitCode === 0
    skip(!isRoot() || !(await works(undefined)))
    expect(await works({ write: ['.'] })).toBe(false)
  })

  test.for([
    [
      'git',
      'git init -q . && echo a >a && git add a && git -c user.name=a -c user.email=a@example.com commit -qm ok && git gc -q && git log --format=%s',
    ],
    [
      'Python',
      `echo 'word = "ok"' >lib.py && /usr/bin/python3 -c 'import lib, tempfile; tempfile.TemporaryFile(); print(lib.word)'`,
    ],
    [
      'a C compiler',
      `printf '#include <stdio.h>\\nint main(void) { puts("ok"); }' >main.c && cc main.c && ./a.out`,
    ],
    [
      'Node',
      `"$1" -e 'os.networkInterfaces(); fs.promises.writeFile("out", "ok\\n").then(() => child_process.execSync("cat out", { stdio: "inherit" }))'`,
    ],
  ])('%s works inside', async ([, script]) => {
    const cwd = scratch()
    const confine = { read: [...SYSTEM, '/dev/urandom', stage], write: [cwd], network: 'deny' }
    const env = { HOME: cwd, TMPDIR: cwd, PATH: '/usr/bin:/bin' }
    const result = await run({ argv: bash(script, `${stage}/node`), cwd, env, inheritEnv: 'none', confine })
    expect([result.stdout, result.stderr]).toEqual(['ok\n', ''])
  })

  test('it works together with another user', async ({ skip }) => {
    skip(!isRoot())
    const cwd = scratch()
    write(cwd, 'file', 'kept', 0o666)
    const { stdout } = await run({
      argv: bash('id -un; echo x >file'),
      cwd,
      user: 'nobody',
      confine: { write: [] },
    })
    expect([stdout, readFileSync(`${cwd}/file`, 'utf8')]).toEqual(['nobody\n', 'kept'])
  })
})

test.skipIf(process.env.SPAWNKEEP_TEST_UNPRIVILEGED).for([
  ['landlock', false, 'UNSUPPORTED'],
  ['seccomp', false, 'UNSUPPORTED'],
  ['restrict', true, 'E2BIG'],
])('where %s is refused, the command does not run', async ([call, canConfine, code]) => {
  const file = `${scratch()}/ran`
  const script = `const error = await sk.run({ argv: ['touch', '${file}'], confine: { network: 'deny' } }).catch((error) => error)
    console.log(JSON.stringify([(await sk.capabilities()).canConfine, error.code, error.message.split(':')[0]]))`
  expect([...(await inHost(script, refusing(call))), existsSync(file)]).toEqual([
    canConfine,
    code,
    'confine',
    false,
  ])
})

test.for(['subreaper', 'process-group'])(
  'on the %s tier, a limit holds while the host is stopped',
  async (tier) => {
    const cwd = scratch()
    const argv = bash('sleep 25 & until [ -e go ]; do :; done; for n in 1 2 3; do (sleep 25 &); done; wait')
    const script = `console.log((await sk.run({ ...${JSON.stringify({ argv, cwd })}, treeLimits: { processes: 4 } })).endedBy)`
    const host = startHost(script, { env: { SPAWNKEEP_CONTAINMENT: tier } })
    await sleepersIn(cwd, 1)
    host.child.kill('SIGSTOP')
    write(cwd, 'go', '')
    await emptied(cwd)
    host.child.kill('SIGCONT')
    expect(await host.line()).toBe('processes')
  },
)

test.for([
  [{ treeLimits: { memory: 1 } }, /treeLimits has an unknown key 'memory'/],
  [{ treeLimits: { cpuMs: 0 } }, /treeLimits.cpuMs must be/],
  [{ treeLimits: { processes: 0 } }, /treeLimits.processes must be/],
  [{ treeLimits: { memoryBytes: '1G' } }, /treeLimits.memoryBytes must be a number/],
  [{ confine: true }, /confine must be a plain object/],
  [{ confine: { write: '/tmp' } }, /confine.write must be an array/],
  [{ confine: { read: [''] } }, /confine.read\[0\] must not be empty/],
  [{ confine: { network: false } }, /confine.network must be one of/],
])('%j is refused', ([spec, message]) => {
  expect(() => spawn({ argv: ['true'], ...spec })).toThrow(message)
})

test.for([
  ['on this kernel', () => []],
  ["on Debian 12's", () => [compiled('older-landlock'), '2']],
])(
  'the judge example gives each solution its verdict %s',
  { timeout: 90_000 },
  async ([, wrapper], { skip }) => {
    skip(process.env.SPAWNKEEP_TEST_UNPRIVILEGED || (!(await capabilities()).canConfine && !process.env.CI))
    // Under emulation, Python's start alone can pass the limit on processor time.
    skip(process.env.SPAWNKEEP_TEST_GUEST)
    const { stdout } = await run({
      argv: [...wrapper(), process.execPath, `${repository}examples/judge.mjs`],
      timeoutMs: 80_000,
      check: true,
    })
    const verdicts = stdout
      .trimEnd()
      .split('\n')
      .toSorted()
      .map((line) => /^ ?\d+ +(.*?) +\d+ ms +\d+ MiB$/.exec(line)[1])
    const round = [
      ...Array(3).fill('accepted'),
      'wrong answer',
      'too slow',
      'too large',
      'too many processes',
      ...Array(3).fill('not allowed'),
    ]
    expect(verdicts).toEqual(Array.from({ length: 5 }, () => round).flat())
  },
)
