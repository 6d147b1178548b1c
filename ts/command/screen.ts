// The host's copy of a terminal's emulated screen.

import type { Screen, Span } from '../../index.js'
import type { Screen as Report, ScreenRow } from '../protocol/wire.ts'

const ATTRIBUTES = {
  b: 'bold',
  d: 'dim',
  i: 'italic',
  u: 'underline',
  v: 'inverse',
  s: 'strikethrough',
} as const

/** A command that never ran has shown nothing. */
const BLANK: Report = {
  rows: [],
  height: 0,
  historyLength: 0,
  row: 0,
  col: 0,
  alternate: false,
  applicationKeys: false,
  bracketedPaste: false,
}

export class ScreenCopy {
  /** The newest report, whose `rows` are only those that the screen shows. */
  report = BLANK
  /** Whether the terminal's screen may have changed since that report. */
  isStale = true
  /** Goes up with each report that looks different from the last. */
  version = 0
  readonly #scrollback: number
  #history: ScreenRow[] = []
  /** The rows that have come ahead of the next report. */
  #early: ScreenRow[][] = []
  readonly #watchers = new Set<() => void>()

  constructor(scrollback: number) {
    this.#scrollback = scrollback
  }

  addRows(rows: ScreenRow[]): void {
    this.#early.push(rows)
  }

  update(report: Report): void {
    const added = this.#early.flat().concat(report.rows)
    const next = { ...report, rows: added.splice(added.length - report.height) }
    const kept = Math.min(report.historyLength, this.#scrollback)
    if (added.length > 0 || kept !== this.#history.length)
      this.#history = kept === 0 ? [] : this.#history.concat(added).slice(-kept)
    if (added.length > 0 || !looksTheSame(this.report, next)) this.version++
    ;[this.report, this.#early, this.isStale] = [next, [], false]
  }

  noteChange(): void {
    this.isStale = true
    for (const watcher of this.#watchers) watcher()
  }

  /** Calls `watcher` whenever the copy goes out of date. Returns the way to stop. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher)
    return () => void this.#watchers.delete(watcher)
  }

  toScreen(withStyles: boolean): Screen {
    const { rows, row, col, alternate } = this.report
    return {
      lines: rows.map(textOf),
      cursor: { row, col },
      alternate,
      ...(this.#scrollback > 0 && { history: this.#history.map(textOf) }),
      ...(withStyles && { spans: this.#history.concat(rows).map(spansOf) }),
    }
  }

  /** The history and the screen, with wrapped rows joined, and without the empty lines at the end. */
  toText(): string {
    const lines: string[] = []
    for (const { text, continues } of this.#history.concat(this.report.rows))
      lines.push(continues ? (lines.pop() ?? '') + text : text)
    const trimmed = lines.map(withoutEndSpaces)
    return trimmed.slice(0, trimmed.findLastIndex(Boolean) + 1).join('\n')
  }
}

function looksTheSame(old: Report, next: Report): boolean {
  const keys = ['height', 'historyLength', 'row', 'col', 'alternate'] as const
  return (
    keys.every((key) => old[key] === next[key]) &&
    next.rows.every(
      ({ text, styles }, index) => text === old.rows[index]?.text && styles === old.rows[index].styles,
    )
  )
}

/** `trimEnd` would also take other kinds of space, and `/ +$/` takes quadratic time. */
function withoutEndSpaces(text: string): string {
  let end = text.length
  while (text[end - 1] === ' ') end--
  return text.slice(0, end)
}

function textOf({ text }: ScreenRow): string {
  return withoutEndSpaces(text)
}

function spansOf({ text, styles }: ScreenRow): Span[] {
  const spans: Span[] = []
  let start = 0
  for (const run of styles.split(';').slice(0, -1)) {
    const [length, fg, bg, letters = ''] = run.split(',')
    const span: Span = { text: text.slice(start, (start += Number(length))) }
    if (fg) span.fg = toColour(fg)
    if (bg) span.bg = toColour(bg)
    for (const letter of letters)
      if (letter in ATTRIBUTES) span[ATTRIBUTES[letter as keyof typeof ATTRIBUTES]] = true
    spans.push(span)
  }
  if (start < text.length) spans.push({ text: text.slice(start) })
  // Spaces at the end stay only where they can be seen, as in a status bar.
  for (let last = spans.at(-1); last && !showsOnSpaces(last); last = spans.at(-1)) {
    last.text = withoutEndSpaces(last.text)
    if (last.text !== '') break
    spans.pop()
  }
  return spans
}

function showsOnSpaces({ bg, underline, inverse, strikethrough }: Span): boolean {
  return (bg ?? underline ?? inverse ?? strikethrough) !== undefined
}

function toColour(text: string): number | string {
  return text.startsWith('#') ? text : Number(text)
}
