// Real programs on local terminals. The conformance suite has the rest.

import { execFileSync } from 'node:child_process'
import { text } from 'node:stream/consumers'
import { run, spawnTerminal } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { bash, eventually, livingIn, scratch, seen, stat } from '../support/index.ts'

async function open(argv, spec) {
  const terminal = await spawnTerminal({ argv, collect: { maxBytes: 100_000 }, timeoutMs: 25_000, ...spec })
  onTestFinished(() => terminal.terminate())
  return terminal
}

const waiting = (terminal) =>
  eventually(async () => expect((await terminal.inspectForeground()).inputWaiting).toBe(true))
const python = (code) => [
  'python3',
  '-c',
  `import os, select, socket, threading, time\na, b = socket.socketpair()\nprint('up', os.getpid(), flush=True)\n${code}`,
]

test('nothing is lost in 1,000 runs', { timeout: 120_000 }, async () => {
  const lane = async () => {
    const lengths = []
    for (let round = 0; round < 250; round++)
      lengths.push((await text((await spawnTerminal({ argv: ['printf', '%020000d', '0'] })).output)).length)
    return lengths
  }
  expect((await Promise.all([lane(), lane(), lane(), lane()])).flat()).toEqual(Array(1000).fill(20_000))
})

test.for([
  ['read', 'os.read(0, 1)'],
  ['read of /dev/tty', "os.read(os.open('/dev/tty', os.O_RDONLY), 1)"],
  ['select', 'select.select([a, 0], [], [])'],
  ['poll', 'p = select.poll(); p.register(a, select.POLLIN); p.register(0, select.POLLIN); p.poll()'],
  ['epoll', 'p = select.epoll(); p.register(0, select.EPOLLIN); p.poll()'],
  ['another thread', 'threading.Thread(target=os.read, args=(0, 1)).start(); time.sleep(20)'],
])('inputWaiting is true in %s', async ([, code]) => {
  await waiting(await open(python(code)))
})

test.for([
  ['sleep', 'time.sleep(20)'],
  ['a read of a socket', 'os.read(a.fileno(), 1)'],
  ['a read of a pipe on descriptor 0', 'os.dup2(os.pipe()[0], 0); os.read(0, 1)'],
  ['select on a socket', 'select.select([a], [], [])'],
  ['a poll that does not ask for input', 'p = select.poll(); p.register(0, select.POLLPRI); p.poll()'],
  ['epoll on a socket', 'p = select.epoll(); p.register(a, select.EPOLLIN); p.poll()'],
  ['a read of another terminal', 'm, s = os.openpty(); os.read(s, 1)'],
])('inputWaiting is false in %s', async ([, code]) => {
  const terminal = await open(python(code))
  const [, pid] = /up (\d+)/.exec(await seen(terminal.collected, /up \d+\r/))
  await eventually(() => expect(stat(pid).state).toBe('S'))
  expect(await terminal.inspectForeground()).toEqual({ processGroupId: terminal.pid, inputWaiting: false })
})

test('a Python REPL can be driven and interrupted', async () => {
  const terminal = await open(['python3', '-q'], { env: { HOME: scratch(), TERM: 'dumb' } })
  await waiting(terminal)
  await terminal.write('print(6 * 7); import time; time.sleep(20)\n')
  await seen(terminal.collected, '42')
  await terminal.signalForeground('SIGINT')
  await seen(terminal.collected, /KeyboardInterrupt\s+>>> /)
  await waiting(terminal)
  await terminal.write('exit()\n')
  expect((await terminal.done).exitCode).toBe(0)
})

test('a password prompt takes its answer without an echo', async () => {
  const terminal = await open(['python3', '-c', 'import getpass; print(len(getpass.getpass()))'])
  await seen(terminal.collected, 'Password: ')
  await waiting(terminal)
  await terminal.write('sécret\n')
  await terminal.done
  expect(terminal.collected.snapshot().text).toBe('Password: \r\n6\r\n')
})

test('a full-screen program sees keys and resizes', async () => {
  const program = `import curses
def main(screen):
    while True:
        screen.clear(); screen.addstr(0, 0, 'size=%dx%d.' % screen.getmaxyx()); screen.refresh()
        if screen.getch() == curses.KEY_UP: return
curses.wrapper(main)`
  const terminal = await open(['python3', '-c', program])
  expect(await seen(terminal.collected, 'size=24x80.')).toContain('\u001B[?1049h')
  await waiting(terminal)
  await terminal.resize({ rows: 40, cols: 120 })
  await seen(terminal.collected, 'size=40x120.')
  await terminal.write('\u001BOA')
  expect((await terminal.done).exitCode).toBe(0)
})

test.for([[['sh', '-i']], [['bash', '--norc', '-i']]])(
  '%s is hung up at any moment of its start',
  async ([argv]) => {
    for (let round = 0; round < 100; round++) {
      const cwd = scratch()
      const terminal = await open(argv, { cwd, graceMs: 20_000, env: { HISTFILE: '' } })
      for (let trips = 0; trips < round % 25; trips++) await terminal.inspectForeground()
      await terminal.terminate()
      expect((await terminal.done).signal).not.toBe('SIGKILL')
      expect(livingIn(cwd)).toEqual([])
    }
  },
)

test('the master reaches no other child', async () => {
  await open(['sleep', '20'])
  const argv = bash('ls -l /proc/self/fd')
  for (const listing of [
    (await run({ argv })).stdout,
    execFileSync(argv[0], argv.slice(1), { encoding: 'utf8' }),
  ]) {
    expect(listing).toMatch(/ 1 -> /)
    expect(listing).not.toMatch(/ptmx|pts/)
  }
})
