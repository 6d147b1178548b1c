// Reading and writing through `Files`, beside doing so through `cat`.

import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { pipeline } from 'node:stream/promises'
import { createConfinement, createFiles, run, spawn } from 'spawnkeep'
import { delayedRuntime, ROUND_TRIP_MS } from './links.mjs'
import { interleave, time } from './measure.mjs'

const LARGE_BYTES = 256 << 20
const PIECE = Buffer.alloc(1 << 20, 'x')

async function* pieces() {
  for (let sent = 0; sent < LARGE_BYTES; sent += PIECE.length) yield PIECE
}

/** @param {import('./report.mjs').Report} report */
export async function files(report) {
  const cwd = mkdtempSync(`${report.scratch}/files-`)
  writeFileSync(`${cwd}/small`, 'x'.repeat(4000))
  const confine = await createConfinement({ write: [cwd], tmp: 'private', network: {} })
  const own = await createFiles({ cwd, confine })

  const small = await interleave(500, {
    spawnkeep: () => time(() => own.readFile('small')),
    'a confined `cat`': () => time(() => run({ argv: ['cat', 'small'], cwd, confine })),
  })
  report.ratio('Files: reading 4 kB', small, 'a confined `cat`', 0.2)

  /** @type {(write: () => Promise<unknown>) => () => Promise<number>} */
  const anew = (write) => () => (rmSync(`${cwd}/large`, { force: true }), time(write))
  const writes = await interleave(5, {
    spawnkeep: anew(() => own.writeFile('large', pieces())),
    '`cat`': anew(() => {
      const cat = spawn({ argv: ['sh', '-c', 'cat >large'], cwd, confine, stdio: { stdin: 'pipe' } })
      return Promise.all([pipeline(pieces(), cat.stdin), cat.done])
    }),
  })
  report.throughput('Files: writing 256 MiB', LARGE_BYTES, writes, '`cat`', { ratio: 0.7 })

  const reads = await interleave(5, {
    spawnkeep: () => time(() => once(own.createReadStream('large').resume(), 'end')),
    '`cat`': () => time(() => once(spawn({ argv: ['cat', 'large'], cwd, confine }).stdout.resume(), 'end')),
  })
  report.throughput('Files: reading 256 MiB', LARGE_BYTES, reads, '`cat`', { ratio: 0.7 })

  const far = delayedRuntime(report.scratch, 'files')
  const farFiles = await far.createFiles({ cwd })
  const { read } = await interleave(9, { read: () => time(() => farFiles.readFile('small')) })
  report.amount('Files: reading 4 kB on a warm link', read / ROUND_TRIP_MS, 'round trips', 1.2)
  await own.dispose()
  await Promise.all([confine.dispose(), far.dispose()])
  rmSync(cwd, { recursive: true })
}
