// The core promises, checked with nothing but Node and a POSIX shell. The benches run this where vitest
// would be too heavy: under emulation, in a sandbox, in BusyBox. /proc is the judge of what is gone.
//
//   node checks.mjs [client container]     With arguments, the commands run in that container.

import assert from 'node:assert/strict'
import node from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { buffer, text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import sk from 'spawnkeep'
import { docker } from 'spawnkeep/remote'
import { livingIn } from '../support/proc.mjs'
import { TREES } from '../support/trees.mjs'

const LIMIT_MS = 120_000
/** Longer than a check may take, so one that waits for it fails. */
const FOREVER = 600_000

const [command, container] = process.argv.slice(2)
const runtime = sk.createRuntime(container ? { transport: docker(container, { command }) } : {})
const sh = (script) => ['sh', '-c', script]
const numbers = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join('')
const folder = async () =>
  container
    ? (await runtime.run({ argv: ['mktemp', '-d', '-p', '/var/tmp'] })).stdout.trim()
    : mkdtempSync(`${tmpdir()}/check-`)

async function until(condition) {
  while (!(await condition())) await sleep(20)
}
const sleepersIn = (cwd, count) =>
  until(() => livingIn(cwd).filter(({ name }) => name === 'sleep').length >= count)

const everywhere = {
  async 'the tier is the subreaper'() {
    assert.equal((await runtime.capabilities()).containment, 'subreaper')
  },
  async 'input, output and the exit code'() {
    const { stdout, stderr, exitCode } = await runtime.run({
      argv: sh('cat; echo err >&2; exit 7'),
      input: 'é',
    })
    assert.deepEqual([stdout, stderr, exitCode], ['é', 'err\n', 7])
  },
  async 'a failed start names its cause'() {
    await assert.rejects(runtime.run({ argv: ['no-such-program'] }), { code: 'ENOENT', message: /PATH/ })
    await assert.rejects(runtime.run({ argv: ['true'], cwd: '/no/such' }), {
      code: 'ENOENT',
      message: /^cwd/,
    })
  },
  async 'a flood is exact when piped, and whole when spilled'() {
    const argv = ['seq', '200000']
    assert.equal(String(await buffer(runtime.spawn({ argv }).stdout)), numbers(200_000))
    const { output } = await runtime.run({
      argv,
      maxBytes: 10,
      spill: { maxBytes: 1e8, dir: await folder() },
    })
    assert.equal(
      await text(runtime.spawn({ argv: ['cat', output.stdout.spillPath] }).stdout),
      numbers(200_000),
    )
  },
  async 'limits hold'() {
    const { stdout } = await runtime.run({ argv: sh('ulimit -n'), limits: { openFiles: 50 } })
    assert.equal(stdout, '50\n')
  },
  async 'a tree is measured, and is killed when it passes a limit'() {
    const cwd = await folder()
    const argv = sh('setsid sleep 200 & timeout 200 sh -c "while :; do :; done"')
    const { endedBy, treeUsage } = await runtime.run({ argv, cwd, treeLimits: { cpuMs: 500 } })
    assert.deepEqual([endedBy, treeUsage.cpuMs > 500, livingIn(cwd)], ['cpu', true, []])
  },
  async 'confinement holds, or else the command does not run'() {
    const [cwd, { canConfine }] = [await folder(), await runtime.capabilities()]
    const confine = { write: [], network: 'deny' }
    const running = runtime.run({ argv: sh('echo x >file; echo ran'), cwd, confine })
    if (canConfine) assert.equal((await running).stdout, 'ran\n')
    else await assert.rejects(running, { code: 'UNSUPPORTED' })
    assert.equal((await runtime.run({ argv: ['ls'], cwd })).stdout, '')
    console.log(`canConfine is ${canConfine}`)
  },
  async 'a timeout ends a daemon that holds the pipe'() {
    const cwd = await folder()
    const result = await runtime.run({ argv: sh('setsid sleep 200 & wait'), cwd, timeoutMs: 1000 })
    assert.deepEqual([result.timedOut, livingIn(cwd)], [true, []])
  },
  async 'a leftover is listed and ended'() {
    const cwd = await folder()
    const { leftovers, stdout } = await runtime.run({ argv: sh('sleep 200 & echo $!'), cwd })
    assert.deepEqual([leftovers.map(({ pid }) => pid), livingIn(cwd)], [[Number(stdout)], []])
  },
  async 'a command that kills its keeper loses its tree, with the proof'() {
    const cwd = await folder()
    const handle = runtime.spawn({ argv: sh('setsid sleep 200 & kill -9 $PPID; sleep 200'), cwd })
    await assert.rejects(handle.done, { code: 'KEEPER_LOST' })
    assert.deepEqual([await handle.waitForExit(), livingIn(cwd)], [true, []])
  },
  async 'a terminal has a size, input and a last word'() {
    const terminal = await runtime.spawnTerminal({
      argv: sh('read x; stty size; echo $x$x'),
      rows: 30,
      cols: 100,
    })
    await terminal.write('ab\n')
    assert.match(await text(terminal.output), /30 100\r\nabab\r\n$/)
  },
  async 'an interactive shell has a foreground job, and does not sit out its grace'() {
    const cwd = await folder()
    const terminal = await runtime.spawnTerminal({
      argv: ['sh', '-i'],
      cwd,
      graceMs: FOREVER,
      collect: { maxBytes: 999 },
    })
    await terminal.write('sleep 200\n')
    await sleepersIn(cwd, 1)
    const job = (await terminal.processes()).find(({ argv }) => argv[0] === 'sleep')
    await until(async () => (await terminal.inspectForeground())?.processGroupId === job.pid)
    await terminal.terminate()
    assert.deepEqual(livingIn(cwd), [])
  },
  async "a terminal's TERM handler is not cut short"() {
    const cwd = await folder()
    const argv = sh("trap 'sleep 1; exit 3' TERM; sleep 200 & wait")
    const terminal = await runtime.spawnTerminal({ argv, cwd, graceMs: FOREVER, collect: { maxBytes: 999 } })
    await sleepersIn(cwd, 1)
    await terminal.terminate()
    assert.equal((await terminal.done).exitCode, 3)
  },
}

for (const { name, script, sleepers } of TREES) {
  everywhere[`terminate leaves nothing: ${name}`] = async () => {
    const cwd = await folder()
    // The sleepers must outlast a slow machine's start of them all.
    const handle = runtime.spawn({ argv: sh(script.replaceAll('25', '200')), cwd, graceMs: 200 })
    await sleepersIn(cwd, sleepers)
    handle.terminate()
    assert.deepEqual([await handle.waitForExit(), livingIn(cwd)], [true, []])
  }
}

const parentName = 'cat /proc/$PPID/comm'
const localOnly = {
  async 'the doctor finds no promise broken'() {
    const cli = `${import.meta.dirname}/../node_modules/spawnkeep/dist/cli.cjs`
    const doctor = node.spawn(process.execPath, [cli, 'doctor', '--timeout', '110'], { stdio: 'inherit' })
    assert.deepEqual(await once(doctor, 'exit'), [0, null])
  },
  async 'drop-in children are contained, short and long, again and again'() {
    for (const wait of [0, 0, 0.1, 0, 0.1, 0.1]) {
      const { stdout } = await promisify(sk.exec)(`sleep ${wait}; ${parentName}`)
      assert.equal(stdout + sk.execSync(parentName), 'spawnkeep-keep\n'.repeat(2))
    }
  },
  async "a drop-in child shares the host's group and umask"() {
    const [script, before] = ['umask; cut -d" " -f5 /proc/$$/stat', process.umask(0o27)]
    assert.equal(String(sk.execSync(script)), String(node.execSync(script)))
    process.umask(before)
  },
  async "the drop-in's timeout ends the whole tree"() {
    const cwd = await folder()
    const script = "trap '' TERM; setsid sleep 200 & sleep 200"
    assert.throws(() => sk.execSync(script, { cwd, timeout: 1000, graceMs: 100 }), { code: 'ETIMEDOUT' })
    assert.deepEqual(livingIn(cwd), [])
  },
  async 'IPC works'() {
    const child = sk.spawn(process.execPath, ['-e', 'process.send("hi", () => process.disconnect())'], {
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    })
    assert.equal((await once(child, 'message'))[0], 'hi')
  },
  async 'trees end with a host that is killed, and before one that exits'() {
    for (const killed of [true, false]) {
      const cwd = await folder()
      const script = `require('spawnkeep').spawn('sh', ['-c', 'setsid sleep 200 & sleep 200'], { cwd: '${cwd}' })
        process.stdin.on('end', () => process.exit()).resume()`
      const host = node.spawn(process.execPath, ['-e', script], {
        cwd: import.meta.dirname,
        timeout: LIMIT_MS,
      })
      await sleepersIn(cwd, 2)
      if (killed) host.kill('SIGKILL')
      else host.stdin.end()
      await once(host, 'exit')
      if (killed) await until(() => livingIn(cwd).length === 0)
      assert.deepEqual(livingIn(cwd), [])
    }
  },
  async 'the executable needs no C library'() {
    const handle = runtime.spawn({ argv: sh('echo $PPID; exec sleep 200') })
    const keeper = Number(await once(handle.stdout, 'data'))
    assert.doesNotMatch(readFileSync(`/proc/${keeper}/maps`, 'utf8'), /\.so\b/)
    await handle[Symbol.asyncDispose]()
  },
}

let [passed, failed] = [0, 0]
for (const [name, check] of Object.entries({ ...everywhere, ...(!container && localOnly) })) {
  const limit = sleep(LIMIT_MS, undefined, { ref: false }).then(() => assert.fail('it took too long'))
  try {
    await Promise.race([check(), limit])
    console.log(`ok: ${name}`)
    passed++
  } catch (error) {
    console.log(`FAILED: ${name}\n${error.stack}`)
    failed++
  }
}
await Promise.race([runtime.dispose(), sleep(10_000)])
console.log(`${passed} passed, ${failed} failed`)
process.exit(failed === 0 ? 0 : 1)
