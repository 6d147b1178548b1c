// A terminal's emulated screen, and its keys.

import { expect, onTestFinished, test } from 'vitest'
import { actor, isWindows } from '../support/actors.ts'
import { eventually } from '../support/index.ts'

/** Shows each piece of input that it reads, after writing its argument. */
const ECHO = `process.stdin.setRawMode(true); show(args[0] + 'ready\\r\\n')
  process.stdin.on('data', (bytes) => show(JSON.stringify(String(bytes)).slice(1, -1).replaceAll('\\\\u001b', '^')))`

export function screens(place) {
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
}
