// A terminal's emulated screen, and its keys.

import { expect, onTestFinished, test } from 'vitest'
import { actor, isWindows } from '../support/actors.ts'
import { eventually } from '../support/index.ts'
import { usePlace } from '../support/place.ts'

/** Shows each piece of input that it reads, after writing its argument. */
const ECHO = `process.stdin.setRawMode(true); show(args[0] + 'ready\\r\\n')
  process.stdin.on('data', (bytes) => show(JSON.stringify(String(bytes)).slice(1, -1).replaceAll('\\\\u001b', '^')))`

const place = usePlace()

const open = async (script, spec, ...args) => {
  const argv = actor(`const { show, ask } = terminal(); ${script}`, ...args)
  const terminal = await place.runtime.spawnTerminal({
    argv,
    screen: true,
    rows: 4,
    cols: 60,
    timeoutMs: 25_000,
    ...spec,
  })
  onTestFinished(() => terminal.terminate())
  return terminal
}
const shows = (terminal, row, line) =>
  eventually(async () => expect((await terminal.screen()).lines[row]).toBe(line))

test('the screen has what was drawn, and keeps it after the exit', async () => {
  const terminal = await open("show('one\\ntwo\\x1b[1;2HN\\x1b[3;5H'); show(`got ${ask()}`)")
  await eventually(async () =>
    expect(await terminal.screen()).toStrictEqual({
      lines: ['oNe', 'two', '', ''],
      cursor: { row: 2, col: 4 },
      alternate: false,
    }),
  )
  await terminal.press('x', 'Shift+y', 'z', 'Backspace', 'Enter')
  await terminal.waitForExit()
  expect((await terminal.screen()).lines).toContain('got xY')
  expect(terminal.endedBy).toBe('exit')
})

test('a flood reaches the screen although nobody reads the stream', async () => {
  const count = isWindows ? 2000 : 60_000
  const terminal = await open(
    `for (let i = 1; i <= ${count}; i += 100) show(('x'.repeat(50) + '\\n').repeat(200)); show('the end')`,
  )
  await terminal.done
  expect((await terminal.screen()).lines.at(-1)).toBe('the end')
})

// A pseudo-console stands between the program and the screen. It answers queries and translates keys itself.
test.skipIf(isWindows)('the alternate screen comes and goes, and follows a resize', async () => {
  const terminal = await open(
    "show('main\\x1b[?1049h\\x1b[Hfull'); ask(); show('\\x1b[?1049l'); await sleep(40_000)",
  )
  await shows(terminal, 0, 'full')
  await terminal.resize({ rows: 6, cols: 20 })
  expect(await terminal.screen()).toMatchObject({ alternate: true, lines: { length: 6 } })
  await terminal.press('Enter')
  await shows(terminal, 0, 'main')
  expect((await terminal.screen()).alternate).toBe(false)
})

test.skipIf(isWindows)("a program's queries are answered", async () => {
  const terminal = await open(ECHO, {}, 'ab\x1b[6n\x1b[c')
  await shows(terminal, 1, '^[1;3R^[?1;2c')
})

test.skipIf(isWindows).for([
  ['normal', '', '^[A^[H'],
  ['application', '\x1b[?1h', '^OA^OH'],
])('keys are sent in order, in the %s mode', async ([, mode, cursorKeys]) => {
  const terminal = await open(ECHO, {}, mode)
  await shows(terminal, 0, 'ready')
  await Promise.all([
    terminal.press('Up', 'Home'),
    terminal.write('|'),
    terminal.press('Escape', 'Ctrl+C', 'F5', 'F1', 'Ctrl+Left', 'Shift+Tab', 'Alt+b', '+', 'é', 'Enter'),
  ])
  await shows(terminal, 1, `${cursorKeys}|^\\u0003^[15~^OP^[1;5D^[Z^b+é\\r`)
})

test.skipIf(isWindows)('history and styles are kept, and outlast the terminal', async () => {
  const terminal = await open(
    "show('gone\\n\\x1b[1;31mred\\x1b[0m 漢😀\\x1b[48;2;1;2;255m  \\x1b[0m\\n2\\n3\\n'); ask(); show('\\x1b[7mlast\\x1b[0m  ')",
    { rows: 2, screen: { scrollback: 3 } },
  )
  await shows(terminal, 0, '3')
  expect(await terminal.screen()).toMatchObject({ history: ['gone', 'red 漢😀', '2'] })
  await terminal.press('Enter')
  await terminal.waitForExit()
  expect(await terminal.screen({ styles: true })).toStrictEqual({
    history: ['red 漢😀', '2', '3'],
    lines: ['', 'last'],
    cursor: { row: 1, col: 6 },
    alternate: false,
    spans: [
      [{ text: 'red', fg: 1, bold: true }, { text: ' 漢😀' }, { text: '  ', bg: '#0102ff' }],
      [{ text: '2' }],
      [{ text: '3' }],
      [],
      [{ text: 'last', inverse: true }],
    ],
  })
})

test.skipIf(isWindows)('a history that is larger than any packet arrives whole', async () => {
  const line = (index) => String(index).padEnd(900, '.')
  const terminal = await open(`for (let i = 0; i < 5000; i++) print((${line})(i) + '\\n')`, {
    rows: 1,
    cols: 1000,
    screen: { scrollback: 100_000 },
    collect: { maxBytes: 1 },
  })
  await terminal.done
  expect((await terminal.screen()).history).toEqual(Array.from({ length: 5000 }, (_, index) => line(index)))
})

test('screens gives each change to a quick reader and only the newest to a slow one, and ends', async () => {
  const terminal = await open(
    "show('one'); ask(); show('two'); ask(); for (let i = 0; i < 99; i++) show(`\\r${i}`)",
    { rows: 5 },
  )
  const slow = terminal.screens()[Symbol.asyncIterator]()
  await slow.next()
  const seen = []
  for await (const { lines } of terminal.screens()) {
    const text = lines.join(' ').trim()
    if (text !== seen.at(-1) && /^one( two)?$/.test(text)) await terminal.press('Enter')
    seen.push(text)
  }
  expect(seen).toEqual(expect.arrayContaining(['one', 'one two']))
  expect(seen.at(-1)).toBe('one two 98')
  expect([(await slow.next()).value.lines[2], (await slow.next()).done]).toEqual(['98', true])
})

test.skipIf(isWindows).for([
  ['bracketed', '\x1b[?2004h', '^[200~a\\tb\\r␛[201~␃^[201~'],
  ['as it is', '', 'a\\tb\\r^[201~\\u0003'],
])('pasted text is %s, and stays in order', async ([, mode, expected]) => {
  const terminal = await open(ECHO, {}, mode)
  await shows(terminal, 0, 'ready')
  await Promise.all([terminal.paste('a\tb\n\x1b[201~\x03'), terminal.write('|')])
  await shows(terminal, 1, `${expected}|`)
})

test.skipIf(isWindows)('kill signals the root of a terminal', async () => {
  const terminal = await open("show('up'); await sleep(40_000)")
  await shows(terminal, 0, 'up')
  terminal.kill('SIGUSR2')
  expect(await terminal.done).toEqual({ exitCode: null, signal: 'SIGUSR2' })
})
