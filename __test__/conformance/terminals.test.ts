// A terminal on Windows redraws its screen in its own way, so these compare text rather than bytes.

import { text } from 'node:stream/consumers'
import { plainText } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { actor, actorsIn, isWindows, isWine, livingActors, START_MS, survivorsIn } from '../support/actors.ts'
import { eventually, failureOf, scratch } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

const place = usePlace()

const open = async (script, spec) => {
  const terminal = await place.runtime.spawnTerminal({
    argv: actor(`const { screen, show, ask } = terminal(); ${script}`),
    collect: { maxBytes: 100_000 },
    timeoutMs: 25_000,
    ...spec,
  })
  onTestFinished(() => terminal.terminate())
  return terminal
}
const shown = (terminal) => plainText(terminal.collected.snapshot().text)
const shows = (terminal, words) => eventually(() => expect(shown(terminal)).toContain(words))

test('a program sees a terminal of the given size, and reads what is typed', async () => {
  const terminal = await open(
    'show(`${screen.columns}x${screen.rows}?`); show(`got-${ask()}\\n`); process.exit(4)',
    {
      rows: 30,
      cols: 100,
    },
  )
  await shows(terminal, '100x30?')
  await terminal.write('yes\r')
  expect(await terminal.done).toStrictEqual({ exitCode: 4, signal: null })
  expect(shown(terminal)).toContain('got-yes')
})

test('the last output of a long stream arrives', async () => {
  const terminal = await open("for (let i = 1; i <= 2000; i++) show(`line-${i}\\n`); show('the-end')", {
    collect: undefined,
  })
  expect(plainText(await text(terminal.output))).toMatch(/line-2000\s+the-end/)
})

// Wine cannot resize a pseudo-console.
test.skipIf(isWine)('a resize reaches the program', async () => {
  const terminal = await open(
    "show('ready'); ask(); show(terminal().screen.getWindowSize().join('x') + '\\n')",
  )
  await shows(terminal, 'ready')
  await terminal.resize({ rows: 50, cols: 132 })
  await terminal.write('\r')
  await shows(terminal, '132x50')
})

test('after the exit, a resize or a termination does nothing, and a write fails', async () => {
  const terminal = await open('')
  await terminal.done
  await terminal.resize({ rows: 1, cols: 1 })
  await terminal.terminate()
  await terminal.resize({ rows: 2, cols: 2 })
  expect([await terminal.done, await terminal.inspectForeground()]).toEqual([
    { exitCode: 0, signal: null },
    undefined,
  ])
  expect((await failureOf(terminal.write('x'))).code).toBe('EPIPE')
  expect((await failureOf(terminal.signalForeground('SIGINT'))).code).toBe('ESRCH')
})

test('a terminal whose output nobody reads can still be ended', async () => {
  const cwd = scratch()
  const terminal = await open("signIn(); for (;;) show('flood '.repeat(5000)), await sleep(0)", {
    cwd,
    collect: undefined,
    graceMs: 50,
  })
  await actorsIn(cwd, 1)
  await eventually(() => expect(terminal.output.writableLength).toBeGreaterThan(0))
  await terminal.terminate()
  expect(survivorsIn(cwd)).toEqual([])
})

test('signalForeground interrupts the program, and the terminal stays open', async () => {
  const cwd = scratch()
  const terminal = await open("process.on('SIGINT', () => show('interrupted')); await idle()", {
    cwd,
    graceMs: 50,
  })
  await actorsIn(cwd, 1)
  expect(await terminal.signalForeground('SIGINT')).toBe(terminal.pid)
  await shows(terminal, 'interrupted')
  expect(livingActors(cwd)).toEqual([terminal.pid])
})

test('a handler of the request to stop is not cut short by the hang-up', async () => {
  const cwd = scratch()
  const terminal = await open(
    "onStop(async () => (await sleep(100), show('bye'), process.exit(3))); await idle()",
    {
      cwd,
      graceMs: 20_000,
    },
  )
  await actorsIn(cwd, 1)
  await terminal.terminate()
  expect([shown(terminal), (await terminal.done).exitCode]).toEqual([expect.stringContaining('bye'), 3])
})

test('output ends with the root, and a daemon of its own session lives until terminate', async () => {
  const cwd = scratch()
  const terminal = await open("daemon('await idle()', { stdio: 'ignore' }); await company(1); show('hi')", {
    cwd,
    collect: undefined,
  })
  expect(plainText(await text(terminal.output))).toContain('hi')
  expect(livingActors(cwd)).toHaveLength(1)
  await terminal.terminate()
  expect(survivorsIn(cwd)).toEqual([])
})

test('a signal cancels the allocation only, and a failed launch rejects', async () => {
  await expect(open('', { signal: AbortSignal.abort('why') })).rejects.toBe('why')
  expect((await failureOf(open('', { argv: ['no-such-program'] }))).code).toBe('ENOENT')
  const controller = new AbortController()
  const terminal = await open('ask()', { signal: controller.signal })
  controller.abort()
  await terminal.write('hi\r')
  expect((await terminal.done).exitCode).toBe(0)
})

// On Windows, a start that a timeout overtakes is cancelled.
const ms = isWindows ? START_MS / 2 : 100
test.for([{ timeoutMs: ms }, { idleTimeoutMs: ms }])('a terminal times out: %j', async (spec) => {
  const terminal = await open('await sleep(20_000)', spec)
  expect([(await terminal.done).signal, terminal.timedOut]).toEqual(['SIGTERM', true])
})
