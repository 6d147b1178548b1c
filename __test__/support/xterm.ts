// xterm.js, as the reference for screens and for a terminal's plain text.

import unicode11 from '@xterm/addon-unicode11'
import headless from '@xterm/headless'

const ATTRIBUTES = ['Bold', 'Dim', 'Italic', 'Underline', 'Inverse', 'Strikethrough']

export function xterm({ rows, cols, scrollback = 0 }) {
  const terminal = new headless.Terminal({ rows, cols, scrollback, allowProposedApi: true, logLevel: 'off' })
  terminal.loadAddon(new unicode11.Unicode11Addon())
  terminal.unicode.activeVersion = '11'
  const rowsOf = (buffer, start, end) =>
    Array.from({ length: end - start }, (_, index) => buffer.getLine(start + index))
  const textOf = (row) => row.translateToString(true, 0, terminal.cols).replace(/ +$/, '')
  return {
    write: (data) => new Promise((resolve) => terminal.write(data, resolve)),
    resize: (size) => terminal.resize(size.cols, size.rows),

    /** What `screen({ styles: true })` should give. */
    screen() {
      const { active, normal } = terminal.buffer
      const [history, lines] = [
        rowsOf(normal, 0, normal.baseY),
        rowsOf(active, active.baseY, active.baseY + terminal.rows),
      ]
      return {
        lines: lines.map(textOf),
        cursor: { row: active.cursorY, col: Math.min(active.cursorX, terminal.cols - 1) },
        alternate: active.type === 'alternate',
        ...(scrollback > 0 && { history: history.map(textOf) }),
        spans: [...history, ...lines].map((row) => spansOf(row, terminal.cols)),
      }
    },

    /** The history and the screen, with the wrapped rows joined. */
    joined() {
      const { normal } = terminal.buffer
      const all = rowsOf(normal, 0, normal.length)
      return all
        .map((row, index) => (row.isWrapped || index === 0 ? '' : '\n') + row.translateToString(true))
        .join('')
    },
  }
}

function spansOf(row, cols) {
  const spans = []
  for (let col = 0; col < cols; col++) {
    const cell = row.getCell(col)
    if (cell.getWidth() === 0 && cell.getChars() === '') continue
    const [style, text] = [styleOf(cell), cell.getChars() || ' ']
    if (JSON.stringify(spans.at(-1)?.style) === JSON.stringify(style)) spans.at(-1).text += text
    else spans.push({ text, style })
  }
  const showsOnSpaces = ({ bg, underline, inverse, strikethrough }) =>
    bg !== undefined || underline || inverse || strikethrough
  while (spans.length > 0 && !showsOnSpaces(spans.at(-1).style)) {
    spans.at(-1).text = spans.at(-1).text.replace(/ +$/, '')
    if (spans.at(-1).text !== '') break
    spans.pop()
  }
  return spans.map(({ text, style }) => ({ text, ...style }))
}

function styleOf(cell) {
  const style = {}
  for (const layer of ['Fg', 'Bg']) {
    const colour = cell[`get${layer}Color`]()
    if (cell[`is${layer}RGB`]()) style[layer.toLowerCase()] = `#${colour.toString(16).padStart(6, '0')}`
    else if (cell[`is${layer}Palette`]()) style[layer.toLowerCase()] = colour
  }
  for (const name of ATTRIBUTES) if (cell[`is${name}`]()) style[name.toLowerCase()] = true
  return style
}
