import { createHash } from 'node:crypto'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import {
  bash,
  eventually,
  failureOf,
  livingIn,
  scratch,
  seen,
  sleepersIn,
  stat,
} from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

const place = usePlace()

const open = async (argv, spec) => {
  const terminal = await place.runtime.spawnTerminal({
    argv,
    collect: { maxBytes: 100_000 },
    timeoutMs: 25_000,
    ...spec,
  })
  onTestFinished(() => terminal.terminate())
  return terminal
}
const waiting = (terminal) =>
  eventually(async () => expect((await terminal.inspectForeground()).inputWaiting).toBe(true))

test('it is a controlling terminal, with a size, a TERM and UTF-8 mode', async () => {
  const terminal = await open(
    bash('stty size </dev/tty; echo $TERM; stty -a | grep -o -- "-*iutf8"; ls /proc/self/fd | xargs'),
    { rows: 30, cols: 100, collect: undefined },
  )
  expect(await text(terminal.output)).toBe('30 100\r\nxterm-256color\r\niutf8\r\n0 1 2 3\r\n')
  expect(await terminal.done).toStrictEqual({ exitCode: 0, signal: null })
})

test('a resize sends SIGWINCH, and after the exit does nothing', async () => {
  const terminal = await open(bash("trap 'stty size; exit' WINCH; stty size; while :; do sleep .01; done"))
  await seen(terminal.collected, '24 80')
  await terminal.resize({ rows: 50, cols: 132 })
  await seen(terminal.collected, '50 132')
  await terminal.done
  await terminal.resize({ rows: 1, cols: 1 })
  expect([await text(terminal.output), await terminal.inspectForeground()]).toEqual(['', undefined])
  expect(await failureOf(terminal.write('x'))).toMatchObject({
    code: 'EPIPE',
    message: expect.stringContaining('exited'),
  })
  expect((await failureOf(terminal.signalForeground('SIGINT'))).code).toBe('ESRCH')
})

test('the last output arrives, also after the command has closed and reopened the terminal', async () => {
  const terminal = await open(bash('exec <&- >&- 2>&-; sleep .05; printf %020000d 0 >/dev/tty'), {
    collect: undefined,
  })
  expect(await text(terminal.output)).toHaveLength(20_000)
})

test('a paste of megabytes goes through whole', async () => {
  const terminal = await open(bash('stty raw -echo; echo ready; head -c 3000000 | sha1sum'))
  await seen(terminal.collected, 'ready')
  const paste = Buffer.alloc(3_000_000, 'paste é\n')
  await terminal.write(paste)
  expect(await seen(terminal.collected, ' -')).toContain(createHash('sha1').update(paste).digest('hex'))
})

test('a write that nobody reads waits, and fails at the exit', async () => {
  const terminal = await open(bash('stty raw -echo; echo ready; sleep 20'))
  await seen(terminal.collected, 'ready')
  const failure = failureOf(terminal.write(Buffer.alloc(3_000_000)))
  await terminal.terminate()
  expect((await failure).code).toBe('EPIPE')
})

test('bash: the foreground follows job control, and terminate does not wait out the grace', async () => {
  const cwd = scratch()
  const terminal = await open(['bash', '--norc', '-i'], { cwd, graceMs: 600_000, env: { HISTFILE: '' } })
  await waiting(terminal)
  expect((await terminal.inspectForeground()).processGroupId).toBe(terminal.pid)
  await terminal.write('setsid sleep 40 & nohup sleep 40 >/dev/null & sleep 40\n')
  await sleepersIn(cwd, 3)
  const foreground = await terminal.inspectForeground()
  expect([stat(foreground.processGroupId).name, foreground.inputWaiting]).toEqual(['sleep', false])
  expect(await terminal.signalForeground('SIGTSTP')).toBe(foreground.processGroupId)
  await seen(terminal.collected, 'Stopped')
  await waiting(terminal)
  await terminal.terminate()
  expect(livingIn(cwd)).toEqual([])
})

test('output ends with the root, and its daemon lives until terminate', async () => {
  const cwd = scratch()
  const terminal = await open(bash("trap '' HUP; sleep 40 & echo hi"), { cwd, collect: undefined })
  expect(await text(terminal.output)).toBe('hi\r\n')
  await sleepersIn(cwd, 1)
  await terminal.terminate()
  expect(livingIn(cwd)).toEqual([])
})
