// Collects the results, and renders them as Markdown tables and an SVG chart.

import { SHOWN } from './manual.mjs'

/** @type {(value: number) => string} */
const figure = (value) =>
  value >= 100 || Number.isInteger(value)
    ? Math.round(value).toLocaleString('en')
    : value.toPrecision(value < 1 ? 2 : 3)

/** @type {(rows: unknown[][]) => string} */
const table = ([head, ...rows]) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n')

export class Report {
  #rows = []
  #panels = []
  #leaks = ''

  /** @param {string} scratch A folder for the measurements' own files. */
  constructor(scratch) {
    this.scratch = scratch
  }

  /** @type {(work: string, times: Record<string, number>, peer: string, limit: number, ours?: string) => void} */
  ratio(work, times, peer, limit, ours = 'spawnkeep') {
    if (!(peer in times)) return
    const ratio = times[ours] / times[peer]
    this.#add(
      [
        work,
        `${figure(times[ours])} ms`,
        `${peer}: ${figure(times[peer])} ms`,
        `${ratio.toFixed(2)}×`,
        limit === Infinity ? '' : `≤ ${limit}×`,
      ],
      ratio <= limit,
    )
  }

  /** @type {(work: string, times: Record<string, number>, peer: string, least: number, ours?: string) => void} */
  speedup(work, times, peer, least, ours = 'spawnkeep') {
    const speedup = times[peer] / times[ours]
    this.#add(
      [
        work,
        `${figure(times[ours])} ms`,
        `${peer}: ${figure(times[peer])} ms`,
        `${speedup.toFixed(0)}× faster`,
        `≥ ${least}×`,
      ],
      speedup >= least,
    )
  }

  /**
   * A row of speeds. The target is a speed in MB/s, or else a ratio to the peer's, which is 1 by default.
   *
   * @type {(work: string, bytes: number, times: Record<string, number>, peer: string, target?: { speed?: number, ratio?: number }) => void}
   */
  throughput(work, bytes, times, peer, { speed, ratio = 1 } = {}) {
    const [ours, theirs] = [times.spawnkeep, times[peer]].map((ms) => bytes / 1000 / ms)
    this.#add(
      [
        work,
        `${figure(ours)} MB/s`,
        `${peer}: ${figure(theirs)} MB/s`,
        `${(ours / theirs).toFixed(2)}× as fast`,
        speed ? `≥ ${speed} MB/s` : `≥ ${ratio}×`,
      ],
      ours >= (speed ?? theirs * ratio),
    )
  }

  /** @type {(work: string, value: number, unit: string, limit: number) => void} */
  amount(work, value, unit, limit) {
    this.#add([work, `${figure(value)} ${unit}`.trim(), '', '', `≤ ${limit}`], value <= limit)
  }

  /** @type {(title: string, times: Record<string, number>) => void} */
  chart(title, times) {
    this.#panels.push({ title, bars: Object.entries(times).toSorted((a, b) => a[1] - b[1]) })
  }

  /** @type {(cases: string[], columns: Record<string, number[]>) => void} */
  leaks(cases, columns) {
    const rows = cases.map((words, index) => [
      words,
      ...Object.values(columns).map((counts) => counts[index]),
    ])
    this.#leaks = table([['Command', ...Object.keys(columns)], ...rows])
    console.log(this.#leaks)
  }

  /** @type {(cells: string[], met: boolean) => void} */
  #add(cells, met) {
    this.#rows.push(cells)
    console.log([...cells, cells.at(-1) && (met ? 'met' : 'MISSED')].filter(Boolean).join('  |  '))
  }

  /** The generated parts of the page, by the name of their marker. */
  sections() {
    const rows = SHOWN.map(([words, work, peer]) => {
      const row = this.#rows.find((cells) => cells[0] === work && cells[2].startsWith(`${peer}: `))
      if (!row) throw new Error(`the manual shows "${work}" beside ${peer}, which was not measured`)
      return [words, ...row.slice(1, 4)]
    })
    return { figures: table([['Work', 'spawnkeep', 'Beside', 'Ratio'], ...rows]), leaks: this.#leaks }
  }

  svg() {
    const parts = []
    let y = 4
    for (const { title, bars } of this.#panels) {
      parts.push(`<text x="12" y="${(y += 26)}" font-weight="bold">${title}</text>`)
      for (const [name, ms] of bars) {
        const width = Math.round((440 * ms) / bars.at(-1)[1])
        parts.push(
          `<text x="160" y="${(y += 22)}" text-anchor="end">${name}</text>`,
          `<rect x="170" y="${y - 13}" width="${width}" height="17" fill="${name.startsWith('spawnkeep') ? '#1a7f64' : '#b0b7c0'}"/>`,
          `<text x="${176 + width}" y="${y}">${figure(ms)} ms</text>`,
        )
      }
      y += 8
    }
    const open = `<svg xmlns="http://www.w3.org/2000/svg" width="690" height="${y + 10}" font-family="sans-serif" font-size="13">`
    return [open, '<rect width="100%" height="100%" fill="white"/>', ...parts, '</svg>\n'].join('\n')
  }
}
