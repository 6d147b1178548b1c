// The screen and a terminal's plain text, beside xterm.js. docs/terminals.md names the differences that are left out.

import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { createJobs, spawnTerminal } from 'spawnkeep'
import { describe, expect, test } from 'vitest'
import { scratch, write } from '../support/index.ts'
import { xterm } from '../support/xterm.ts'

const RUNS = Number(process.env.SPAWNKEEP_TEST_RUNS ?? 100)
const CSI = '\u001B['

const count = fc.constantFrom('', '', '0', '1', '2', '3', '7', '99')
const counted = (finals) =>
  fc.tuple(count, fc.constantFrom(...finals)).map(([number, final]) => CSI + number + final)
const pair = (final) => fc.tuple(count, count).map((numbers) => CSI + numbers.join(';') + final)
const sequences = (...bodies) => fc.constantFrom(...bodies.map((body) => CSI + body))

const words = fc.constantFrom(
  'a',
  'bc',
  'word ',
  'a longer piece of text',
  '漢字',
  '字',
  '🚀',
  'e\u0301',
  'ที่นี่',
  'é',
  `x${CSI}5b`,
)
const lineEnds = fc.constantFrom('\r\n', '\r\n', '\n', '\r', '\b', '\u001BD', '\u001BE', '\u001BM')
const moves = fc.oneof(counted('ABCDEFGd`aeIZ'), pair('H'))
const edits = fc.oneof(counted('@PXLMS'), sequences('K', '1K', '2K', '?K', '?1K'))
const clears = sequences('J', '1J', '2J', '3J', '?J', '?2J', '1"q', '0"q')
const colours = sequences(
  ...'m 0m 1m 2m 3m 22m 23m 31m 92m 39m 38;5;208m 38;2;1;2;3m 38:2::4:5:6m 58;5;1m'.split(' '),
)
const highlights = sequences(...'4m 4:3m 4:0m 7m 9m 21m 24m 27m 29m 44m 103m 49m 48;5;17m 48:5:3m'.split(' '))
const others = fc.oneof(
  pair('r'),
  sequences('T', '2T', '?1049h', '?1049l', '?47h', '?47l', '!p', '4h', '4l', '?25l', '?2026h'),
  fc.constantFrom(
    '\t',
    '\u001B(0lqk\u001B(B',
    '\u001B]0;title\u0007',
    '\u001BP1$r\u001B\\',
    '\u001Bc',
    '\u0007',
  ),
)
const saves = fc.constantFrom('\u001B7', '\u001B8', `${CSI}s`, `${CSI}u`)
const outputOf = (...kinds) =>
  fc.array(fc.oneof({ arbitrary: words, weight: kinds.length }, ...kinds), { maxLength: 60, size: 'max' })
const sizes = fc.record({ rows: fc.integer({ min: 2, max: 6 }), cols: fc.integer({ min: 2, max: 20 }) })

const holds = (...property) => fc.assert(fc.asyncProperty(...property), { seed: 21, numRuns: RUNS })

/** Prints a file exactly as it is, and then stays. The title is how the test knows that all of it has been read. */
const PRINT = 'stty raw -echo; cat "$0"; printf "\\033]0;printed\\007"; exec sleep "$1"'
const printing = (dir, output, seconds) => ['sh', '-c', PRINT, write(dir, 'output', output), String(seconds)]

async function screenAfter(dir, output, { scrollback = 0, ...size }, resizes = []) {
  const argv = printing(dir, output, resizes.length > 0 ? 20 : 0)
  await using terminal = await spawnTerminal({ argv, ...size, screen: { scrollback } })
  for await (const bytes of terminal.output.iterator({ destroyOnReturn: false }))
    if (bytes.includes('printed')) break
  for (const resize of resizes) await terminal.resize(resize)
  return await terminal.screen({ styles: true })
}

async function compare(dir, output, settings, resizes = [], { withStyles = true } = {}) {
  const reference = xterm(settings)
  await reference.write(output)
  for (const resize of resizes) reference.resize(resize)
  const [screen, expected] = [await screenAfter(dir, output, settings, resizes), reference.screen()]
  if (!withStyles) for (const each of [screen, expected]) delete each.spans
  expect(screen).toEqual(expected)
}

describe('the screen is that of xterm.js', () => {
  test('for random output', async () => {
    const dir = scratch()
    await holds(outputOf(lineEnds, moves, edits, clears, others, saves), sizes, (output, size) =>
      compare(dir, output.join(''), size),
    )
  })

  test('for random output in colour, with its history', async () => {
    const dir = scratch()
    await holds(outputOf(lineEnds, moves, edits, colours, highlights), sizes, (output, size) =>
      compare(dir, output.join(''), { ...size, scrollback: 5 }),
    )
  })

  test('after resizes', async () => {
    const dir = scratch()
    const lines = outputOf(fc.constant('\r\n'), colours).map(
      // xterm.js can mix up the accents of a row that it wraps more than once.
      (output) => `${output.join('').replaceAll(/\p{Mark}/gu, '')}\r\n$ `,
    )
    const wider = sizes.map(({ rows, cols }) => ({ rows, cols: cols + 2 }))
    await holds(lines, wider, fc.array(wider, { minLength: 1, maxLength: 3 }), (output, size, resizes) =>
      compare(dir, output, { ...size, scrollback: 999 }, resizes),
    )
  })

  test.for([
    ['the origin in a region', `${CSI}2;3r${CSI}?6h${CSI}1;2Ha${CSI}9;1Hb\r\nc${CSI}?6ld`],
    ['tab stops', `${CSI}3g${CSI}4G\u001BH\ra\tb\tc\r\n${CSI}4G${CSI}g\r\td`],
    ['selective erasure', `a${CSI}1"qb${CSI}0"qc\r\nd${CSI}1"qe${CSI}H${CSI}?J`],
    ['the second character set', '\u001B)0a\u000Eq\u000Fq'],
    ['a row that may not wrap', `${CSI}?7l${'abcde'.repeat(3)}漢\r\n${'x'.repeat(12)}${CSI}?7hy`],
    ['line feeds that return', `${CSI}20ha\nb${CSI}20l\nc`],
    ['the test pattern', 'a\u001B#8b'],
    ['accents that fill a row', `${'e\u0301'.repeat(12)}|`],
  ])('for %s', ([, output]) => compare(scratch(), output, { rows: 4, cols: 12 }))

  test.for(['vim', 'less', 'top', 'python', 'text'])('at each step of a recording of %s', async (name) => {
    const steps = JSON.parse(
      readFileSync(new URL(`../fixtures/recordings/${name}.json`, import.meta.url), 'utf8'),
    )
    expect(steps.join('').length).toBeGreaterThan(1000)
    const dir = scratch()
    for (let end = 1; end <= steps.length; end++)
      await compare(dir, steps.slice(0, end).join(''), { rows: 24, cols: 80, scrollback: 100 })
  })
})

test("a terminal's plain text is its history and its screen, with the wrapped rows joined", async () => {
  const dir = scratch()
  await using jobs = createJobs({ maxPollBytes: 100_000 })
  const erasesBelow = fc.constant(`${CSI}C${CSI}J`)
  await holds(
    outputOf(lineEnds, moves, edits, colours, erasesBelow, pair('r')),
    sizes,
    async (pieces, size) => {
      const [output, reference] = [pieces.join(''), xterm({ ...size, scrollback: 999 })]
      const id = jobs.start('me', { argv: printing(dir, output, 0), terminal: size, plain: true })
      await reference.write(output)
      const { stdout } = await jobs.poll('me', id, { waitMs: 20_000 })
      expect(stdout.replace(/\n+$/, '')).toBe(reference.joined().replace(/\n+$/, ''))
    },
  )
})
