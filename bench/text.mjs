// Plain text and the emulated screen, each beside the packages that a harness would use in its place.

import { strictEqual } from 'node:assert'
import { spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { interleave, time } from './measure.mjs'

/** @typedef {import('./report.mjs').Report} Report */

const [ROWS, COLS] = [40, 120]
const LAST_LINE = 'Finished in 4.2s'

/**
 * Writes a file of what a compiler and a test runner print in colour.
 *
 * @param {Report} report
 * @param {number} megabytes
 * @returns {{ file: string, bytes: number }}
 */
function buildLog(report, megabytes) {
  /** @type {(code: string, text: string) => string} */
  const paint = (code, text) => `\u001B[${code}m${text}\u001B[0m`
  const lines = Array.from({ length: 1000 }, (_, index) => [
    `${paint('1;32', '   Compiling')} package-${index} v0.${index % 40}.1 (/home/dev/project/crates/package-${index})`,
    `${paint('1;33', 'warning')}${paint('1', `: unused variable: \`value${index}\``)}`,
    `  ${paint('1;38;5;12', '-->')} crates/package-${index}/src/lib.rs:${index}:9`,
    ` ${paint('32', '✓')} test/case-${index}.test.ts ${paint('2', `(${index % 90} tests)`)} ${paint('33', `${index}ms`)}`,
  ])
  const block = `${lines.flat().join('\n')}\n`
  const log = Buffer.from(block.repeat(Math.ceil((megabytes * 1e6) / block.length)) + LAST_LINE)
  const file = `${report.scratch}/build-${megabytes}.log`
  writeFileSync(file, log)
  return { file, bytes: log.length }
}

/** @param {Report} report */
export async function plain(report) {
  const [{ run }, { default: stripAnsi }] = await Promise.all([import('spawnkeep'), import('strip-ansi')])
  const { file, bytes } = buildLog(report, 64)
  /** @type {(text: string) => void} */
  const checkEnd = (text) => strictEqual(text.slice(-LAST_LINE.length), LAST_LINE)
  const times = await interleave(7, {
    spawnkeep: () => time(async () => checkEnd((await run({ argv: ['cat', file], plain: true })).stdout)),
    'strip-ansi': () =>
      time(async () => {
        let tail = ''
        for await (const text of spawn('cat', [file]).stdout.setEncoding('utf8'))
          tail = tail.slice(-100) + stripAnsi(text)
        checkEnd(tail)
      }),
  })
  report.throughput('Coloured build output, with `plain`', bytes, times, 'strip-ansi', { speed: 100 })
}

/** @param {Report} report */
export async function screen(report) {
  const [{ spawnTerminal }, pty, { default: xterm }] = await Promise.all(
    ['spawnkeep', '@lydell/node-pty', '@xterm/headless'].map((name) => import(name)),
  )
  const { file, bytes } = buildLog(report, 16)
  const times = await interleave(5, {
    spawnkeep: () =>
      time(async () => {
        const terminal = await spawnTerminal({ argv: ['cat', file], screen: true, rows: ROWS, cols: COLS })
        await terminal.done
        strictEqual((await terminal.screen()).lines.at(-1), LAST_LINE)
      }),
    '@xterm/headless': () =>
      time(async () => {
        const emulator = new xterm.Terminal({ rows: ROWS, cols: COLS, scrollback: 0, allowProposedApi: true })
        // The shell stays, because node-pty can lose the last output of a program that exits.
        const shell = pty.spawn('sh', ['-c', 'cat "$0"; read line', file], { rows: ROWS, cols: COLS })
        const lastRow = () => emulator.buffer.active.getLine(ROWS - 1).translateToString(true)
        await new Promise((resolve) => {
          shell.onData((text) =>
            emulator.write(text, () => text.endsWith('s') && lastRow() === LAST_LINE && resolve()),
          )
        })
        shell.write('\r')
        emulator.dispose()
      }),
  })
  report.throughput('The same through a terminal, onto a screen', bytes, times, '@xterm/headless', {
    ratio: 1.5,
  })
}
