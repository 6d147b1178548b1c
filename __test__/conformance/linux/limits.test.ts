import { expect, test } from 'vitest'
import { bash, failureOf, livingIn, scratch, seen } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

const MIB = 2 ** 20
const python = (script) => [
  '/usr/bin/python3',
  '-c',
  `import ctypes, mmap, os, signal, threading, time\n${script}`,
]
const BURN = 'def burn(seconds):\n  while time.process_time() < seconds: pass\n'

const place = usePlace()

const run = (argv, treeLimits) => place.runtime.run({ argv, treeLimits, timeoutMs: 20_000 })
const underMemoryLimit = (script) => run(python(script), { memoryBytes: 150 * MIB })

test.for([
  [
    'in a shared mapping',
    'held = mmap.mmap(-1, 300 << 20)\nfor at in range(0, len(held), 4096): held[at] = 1',
  ],
  ['by a process that guards its memory', "ctypes.CDLL(None).prctl(4, 0)\nheld = b'x' * (300 << 20)"],
  [
    'by a process whose first thread has exited',
    `def work(): time.sleep(.2); held = b'x' * (300 << 20); time.sleep(15)
threading.Thread(target=work).start()
ctypes.CDLL(None).pthread_exit(0)`,
  ],
  [
    'by copying pages that were shared',
    "held = bytearray(b'x') * (90 << 20)\nif os.fork(): time.sleep(.3); held[::4096] = bytes(len(held) // 4096)",
  ],
])('memory counts when it is held %s', async ([, script]) => {
  expect((await underMemoryLimit(`${script}\ntime.sleep(15)`)).endedBy).toBe('memory')
})

test('the clean pages of a mapped file do not count', async ({ skip }) => {
  skip(Boolean(process.env.SPAWNKEEP_TEST_GUEST), 'a guest keeps new files in memory, where they do count')
  // A file that is one large hole reads as clean pages, and needs no disk.
  const { endedBy, exitCode } = await underMemoryLimit(`import tempfile
log = tempfile.TemporaryFile(dir='/var/tmp'); log.truncate(200 << 20)
text = mmap.mmap(log.fileno(), 0, prot=mmap.PROT_READ); text.find(b'absent'); time.sleep(.2)`)
  expect([endedBy, exitCode]).toEqual(['exit', 0])
})

test('a server whose first thread has exited still shows its port', async () => {
  const argv = python(`import socket
server = socket.create_server(('127.0.0.1', 0))
def serve():
  while open('/proc/self/stat').read().split(') ')[1][0] != 'Z': time.sleep(.005)
  print(server.getsockname()[1], flush=True); time.sleep(20); os._exit(0)
threading.Thread(target=serve).start()
ctypes.CDLL(None).pthread_exit(0)`)
  const handle = place.runtime.spawn({ argv, stdio: { stdout: { maxBytes: 99 } } })
  const port = Number(await seen(handle.collected.stdout, '\n'))
  expect(await handle.ports()).toMatchObject([{ port }])
  await handle[Symbol.asyncDispose]()
})

test('a page that several members share counts once, also while they come and go', async () => {
  const { endedBy, exitCode, treeUsage } = await underMemoryLimit(`held = b'x' * (100 << 20)
for round in range(8):
  for child in range(4):
    if os.fork() == 0: time.sleep(.03 * child); os._exit(0)
  for child in range(4): os.wait()
  for child in range(20): os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)`)
  expect([endedBy, exitCode]).toEqual(['exit', 0])
  expect(treeUsage.peakMemoryBytes / MIB).toSatisfy((mib) => mib > 100 && mib < 150)
})

test('with a memory limit the peak is the total, and without one that of the largest member', async () => {
  const argv = python("first = os.fork()\nheld = b'x' * (60 << 20)\nprint(flush=True)\ntime.sleep(15)")
  const peakWith = async (treeLimits) => {
    const handle = place.runtime.spawn({ argv, treeLimits, stdio: { stdout: { maxBytes: 9 } } })
    await seen(handle.collected.stdout, '\n\n')
    const { peakMemoryBytes } = await handle.treeUsage()
    await handle[Symbol.asyncDispose]()
    return Math.floor(peakMemoryBytes / (60 * MIB))
  }
  expect([await peakWith({ memoryBytes: 1024 * MIB }), await peakWith(undefined)]).toEqual([2, 1])
})

test.for([
  ['waits for', '', 'os.wait()'],
  ['leaves as zombies', '', 'os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)'],
  ['has the kernel discard', 'signal.signal(signal.SIGCHLD, signal.SIG_IGN)', 'time.sleep(.5)'],
  [
    'discards with SA_NOCLDWAIT',
    // The flags come after the handler and a mask of 128 bytes.
    "ctypes.CDLL(None).sigaction(signal.SIGCHLD, bytes(136) + b'\\2' + bytes(15), None)",
    'ctypes.CDLL(None).wait(None)',
  ],
])('time counts for children that a member %s', async ([, before, after]) => {
  const script = `${BURN}${before}
for round in range(25):
  child = os.fork()
  if child == 0: burn(.25); os._exit(0)
  ${after}`
  expect((await run(python(script), { cpuMs: 700 })).endedBy).toBe('cpu')
})

test('the final time is what the members measured for themselves', async () => {
  const script = `${BURN}os.fork(); os.fork()\nburn(.2)\nos.write(1, b'%f ' % time.process_time())\nos._exit(0)`
  const handle = place.runtime.spawn({ argv: python(script), stdio: { stdout: { maxBytes: 99 } } })
  await handle.waitForExit()
  const own = (await seen(handle.collected.stdout, /(\S+ ){4}/))
    .trim()
    .split(' ')
    .reduce((sum, time) => sum + time * 1000, 0)
  expect((await handle.treeUsage()).cpuMs / own).toSatisfy((ratio) => ratio >= 0.999 && ratio < 1.1)
})

test('a limit holds during the grace, and endedBy keeps the first cause', async () => {
  const argv = bash("trap 'while ((SECONDS < 25)); do :; done' TERM; echo up; sleep 25 & wait")
  const spec = { argv, graceMs: 600_000, treeLimits: { cpuMs: 300 }, stdio: { stdout: { maxBytes: 9 } } }
  const handle = place.runtime.spawn(spec)
  await seen(handle.collected.stdout, 'up')
  handle.terminate()
  expect([(await handle.done).signal, handle.endedBy]).toEqual(['SIGKILL', 'terminate'])
})

test('a tree that has slept is still watched when it wakes', async () => {
  const cwd = scratch()
  const argv = bash('sleep .5; for n in $(seq 30); do setsid sleep 25 & done; wait')
  const { endedBy } = await place.runtime.run({ argv, cwd, treeLimits: { processes: 10 } })
  expect([endedBy, livingIn(cwd)]).toEqual(['processes', []])
})

test('the usage of a tree whose keeper was killed is not invented', async () => {
  const handle = place.runtime.spawn({ argv: bash('kill -9 $PPID; sleep 25') })
  await handle.waitForExit()
  expect((await failureOf(handle.treeUsage())).code).toBe('KEEPER_LOST')
})
