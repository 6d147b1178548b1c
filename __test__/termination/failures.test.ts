// When the kernel refuses something, or a helper dies, no stranger is signalled, no proof is made up
// and no output is lost silently.

import { execFileSync } from 'node:child_process'
import { expect, test, vi, onTestFinished } from 'vitest'
import { inPidNamespace, refusing, under } from '../support/faults.ts'
import {
  bash,
  digest,
  failureOf,
  inHost,
  isRoot,
  livingIn,
  ownRuntime,
  reapAfterTest,
  scratch,
  sequence,
  sleepersIn,
  startHost,
  stat,
  write,
  emptied,
} from '../support/index.ts'

test("a stranger that has taken over a lost root's pid is left alone", async ({ skip }) => {
  skip(!isRoot(), 'makes a pid namespace, so needs root')
  const inner = write(
    scratch(),
    'inner.mjs',
    `import sk from 'spawnkeep'
    const handle = sk.spawn({ argv: ['sleep', '40'] })
    console.log(String(await handle.started))
    await handle.waitForExit().catch(() => {})`,
  )
  const result = await inHost(
    `
    import { spawn } from 'node:child_process'
    import { once } from 'node:events'
    import { existsSync, readFileSync, writeFileSync } from 'node:fs'
    import { setTimeout } from 'node:timers/promises'
    const field = (pid, index) => readFileSync('/proc/' + pid + '/stat', 'utf8').split(') ')[1].split(' ')[index]
    const until = async (check) => { while (!check()) await setTimeout(5) }
    const host = spawn(process.execPath, ['${inner}'])
    const root = Number(await once(host.stdout, 'data')), keeper = Number(field(root, 1))
    host.kill('SIGSTOP')
    await until(() => field(host.pid, 0) === 'T')
    for (const pid of [Number(field(keeper, 1)), keeper, root]) process.kill(pid, 'SIGKILL')
    await until(() => !existsSync('/proc/' + root))
    // Births are recorded in hundredths of a second, and no machine runs through all its pids so soon.
    await setTimeout(20)
    writeFileSync('/proc/sys/kernel/ns_last_pid', String(root - 1))
    const stranger = spawn('sleep', ['40'], { detached: true })
    const ended = once(stranger, 'exit')
    host.kill('SIGCONT')
    await once(host, 'exit')
    stranger.kill('SIGUSR1')
    console.log(JSON.stringify([stranger.pid === root, (await ended)[1]]))`,
    inPidNamespace(),
  )
  expect(result).toEqual([true, 'SIGUSR1'])
})

test('under hidepid, members that cannot be looked at are listed and get their TERM', async ({ skip }) => {
  skip(!isRoot(), 'mounts a /proc of its own, so needs root')
  const result = await inHost(
    `
    import { once } from 'node:events'
    await sk.capabilities()
    process.setgroups([]), process.setgid(61000), process.setuid(61000)
    const hide = 'import ctypes, subprocess, time; ctypes.CDLL(None).prctl(4, 0); '
    const inner = hide + 'print(flush=True); time.sleep(40)'
    const outer = hide + 'subprocess.run(["setsid", "sh", "-c", "setsid /usr/bin/python3 -c \\\\"$0\\\\"; :", __import__("sys").argv[1]])'
    const handle = sk.spawn({ argv: ['/usr/bin/python3', '-c', outer, inner], cwd: '/', graceMs: 600_000 })
    await once(handle.stdout, 'data')
    const listed = (await handle.processes()).length
    handle.terminate()
    console.log(JSON.stringify([listed, (await handle.done).signal, await handle.waitForExit()]))`,
    inPidNamespace('mount -o remount,hidepid=2 /proc'),
  )
  expect(result).toEqual([3, 'SIGTERM', true])
})

test('limits, affinity and OOM score that the host takes on later reach its commands', async () => {
  const seen = await inHost(`
    import node from 'node:child_process'
    import { writeFileSync } from 'node:fs'
    const probe = 'cat /proc/self/limits /proc/self/oom_score_adj; grep Cpus_allowed_list /proc/self/status; ionice; chrt -p 0 | cut -d: -f2'
    const firstCpu = /list:\\s(\\d+)/.exec(node.execSync(probe))[1], seen = []
    sk.execSync('true')
    for (const change of [
      () => node.execSync('prlimit --nofile=512:512 --pid ' + process.pid),
      () => node.execSync('prlimit --fsize=1048576: --pid ' + process.pid),
      () => node.execSync('taskset -apc ' + firstCpu + ' ' + process.pid),
      () => writeFileSync('/proc/self/oom_score_adj', '987'),
      () => node.execSync('ionice -c 2 -n 6 -p ' + process.pid),
      () => node.execSync('chrt --batch -p 0 ' + process.pid),
    ]) change(), seen.push([node, sk].map(({ execSync }) => String(execSync(probe))))
    console.log(JSON.stringify(seen))`)
  expect(seen.map(([, ours]) => ours)).toEqual(seen.map(([nodes]) => nodes))
  expect(seen.at(-1)[1]).toMatch(/open files +512[^]*^987$[^]*prio 6[^]*SCHED_BATCH/m)
})

test('a read error reaches every reader, and is no clean end', async () => {
  const codes = await inHost(
    `
    import { text } from 'node:stream/consumers'
    const argv = ['echo', 'lost']
    const code = (work) => work.then(() => 'no error', ({ code }) => code)
    const [piped, collected] = [sk.spawn({ argv }), sk.spawn({ argv, stdio: { stdout: { maxBytes: 9 } } })]
    const all = [text(piped.stdout), piped.done, collected.collected.stdout.follow().next(), sk.run({ argv })]
    console.log(JSON.stringify([...(await Promise.all(all.map(code))), sk.spawnSync('echo').error?.code]))`,
    refusing('large-read'),
  )
  expect(codes).toEqual(['EIO', 'EIO', 'EIO', 'EIO', 'EIO'])
})

test('where splice is refused, a flood is read in the plain way', async () => {
  const digests = await inHost(
    `
    import { createHash } from 'node:crypto'
    import { buffer } from 'node:stream/consumers'
    const argv = ['seq', '500000']
    const outputs = [await buffer(sk.spawn({ argv }).stdout), (await sk.run({ argv, maxBytes: 8 << 20 })).stdout]
    console.log(JSON.stringify(outputs.map((output) => createHash('sha1').update(output).digest('hex'))))`,
    refusing('splice'),
  )
  expect(digests).toEqual([1, 2].map(() => digest(sequence(500_000))))
})

test('a process table that cannot be read is no proof', async () => {
  vi.stubEnv('SPAWNKEEP_CONTAINMENT', 'process-group')
  onTestFinished(() => void vi.unstubAllEnvs())
  const cwd = scratch()
  reapAfterTest(cwd)
  const handle = ownRuntime().spawn({
    argv: bash('sleep 40 & read'),
    cwd,
    stdio: { stdin: 'pipe' },
    drainMs: 0,
  })
  await sleepersIn(cwd, 1)
  const keeper = String(stat(handle.pid).ppid)
  const allowFiles = (count) => execFileSync('prlimit', ['--pid', keeper, `--nofile=${count}:`])
  allowFiles(3)
  handle.stdin.end()
  await handle.done
  expect((await failureOf(handle.processes())).code).toBe('EMFILE')
  expect(await handle.waitForExit(AbortSignal.timeout(100))).toBe(false)
  allowFiles(100)
  await handle[Symbol.asyncDispose]()
  expect(livingIn(cwd)).toEqual([])
})

test('a send that the kernel refuses costs that command, and neither the next one nor the spill files', async ({
  skip,
}) => {
  skip(!isRoot(), 'needs a user of its own, so root')
  // A user may have no more descriptors on their way through sockets than its limit on open files.
  const clog = `import array, socket, sys
pair = socket.socketpair()
pair[0].sendmsg([b'x'], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array('i', [2] * 250))])
print(flush=True)
sys.stdin.read()`
  const result = await inHost(
    `
    import { spawn } from 'node:child_process'
    import { once } from 'node:events'
    import { existsSync } from 'node:fs'
    const attempt = () => sk.run({ argv: ['true'] }).then(({ exitCode }) => exitCode, ({ code }) => code)
    const { output } = await sk.run({ argv: ['seq', '999'], maxBytes: 1, spill: { maxBytes: 1e6 } })
    const clog = spawn('/usr/bin/python3', ['-c', ${JSON.stringify(clog)}])
    await once(clog.stdout, 'data')
    const refused = new Set([await attempt(), await attempt(), await attempt(), await attempt()])
    clog.stdin.end()
    await once(clog, 'close')
    console.log(JSON.stringify([...refused, await attempt(), existsSync(output.stdout.spillPath)]))`,
    under('prlimit', '--nofile=100', 'setpriv', '--reuid=54322', '--regid=54322', '--clear-groups'),
  )
  expect(result).toEqual(['ETOOMANYREFS', 0, true])
})

test.for(['subreaper', 'process-group'])('survivesHostKill says what happens to a tree: %s', async (tier) => {
  const cwd = scratch()
  reapAfterTest(cwd)
  const host = startHost(
    `sk.spawn({ argv: ['sleep', '40'], cwd: '${cwd}' })
    console.log((await sk.capabilities()).survivesHostKill)`,
    { env: { SPAWNKEEP_CONTAINMENT: tier } },
  )
  await sleepersIn(cwd, 1)
  const promised = await host.line()
  host.child.kill('SIGKILL')
  const ended = await emptied(cwd).then(
    () => true,
    () => false,
  )
  expect(promised).toBe(String(ended))
})
