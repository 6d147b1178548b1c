// Draws a command's terminal live and in colour, inside a frame, as a harness's UI would.
//
//   node examples/live-screen.mjs top

import { spawnTerminal } from 'spawnkeep'

const [ROWS, COLS] = [12, 60]
const DEMO = `for step in 25 50 75 100; do printf '\\r\\033[33mbuilding\\033[0m %s%%' $step; sleep 0.2; done
  printf '\\n\\033[1;32mpassed\\033[0m \\033[7m 12 tests \\033[0m\\n'`
const ATTRIBUTE_CODES = { bold: 1, dim: 2, italic: 3, underline: 4, inverse: 7, strikethrough: 9 }

/** @type {(layer: 38 | 48, colour: number | string | undefined) => number[]} */
function colourCodes(layer, colour) {
  if (colour === undefined) return []
  return typeof colour === 'number' ? [layer, 5, colour] : [layer, 2, ...Buffer.from(colour.slice(1), 'hex')]
}

/**
 * A web page would make an element of each span. Here it becomes escape sequences again.
 *
 * @type {(span: import('spawnkeep').Span) => string}
 */
function paint(span) {
  const attributes = Object.entries(ATTRIBUTE_CODES).flatMap(([name, code]) => (name in span ? [code] : []))
  const codes = [...attributes, ...colourCodes(38, span.fg), ...colourCodes(48, span.bg)]
  return codes.length === 0 ? span.text : `\u001B[${codes.join(';')}m${span.text}\u001B[0m`
}

const argv = process.argv.length > 2 ? process.argv.slice(2) : ['sh', '-c', DEMO]
const terminal = await spawnTerminal({ argv, rows: ROWS, cols: COLS, screen: true, timeoutMs: 30_000 })

let toTop = ''
for await (const { spans } of terminal.screens({ styles: true })) {
  const rows = spans.map((row) => `│${row.map(paint).join('')}\u001B[K\u001B[${COLS + 2}G│`)
  const frame = [`┌${'─'.repeat(COLS)}┐`, ...rows, `└${'─'.repeat(COLS)}┘`]
  // While this waits for a slow display, the screens in between are skipped.
  await new Promise((resolve) => process.stdout.write(`${toTop}${frame.join('\n')}\n`, resolve))
  toTop = `\u001B[${frame.length}A`
}
await terminal.terminate()
