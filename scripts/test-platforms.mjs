// Runs the tests for other platforms on this Linux machine, and ends with one line: `N passed, N failed`.
//
//   npm run test:platforms -- [bench...] [--only <step>]... [--filter <text>]...
//
// A bench is a module in scripts/platforms/ that exports `test(bench)`. With no names, all of them run.
// `--only` runs some of a bench's steps, and `--filter` is passed on to vitest.

import { readdirSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { Bench } from './platforms/shared/bench.mjs'
import { Tally } from './tally.mjs'

process.chdir(fileURLToPath(new URL('..', import.meta.url)))
const { values, positionals } = parseArgs({
  options: { only: { type: 'string', multiple: true }, filter: { type: 'string', multiple: true } },
  allowPositionals: true,
})
const known = readdirSync('scripts/platforms').flatMap((file) => /^(.+)\.mjs$/.exec(file)?.[1] ?? [])
const unknown = positionals.find((name) => !known.includes(name))
if (unknown !== undefined) {
  console.error(`There is no bench named '${unknown}'. The benches are: ${known.join(', ')}.`)
  process.exit(2)
}

const tally = new Tally()
for (const name of positionals.length > 0 ? positionals : known) {
  try {
    const { test } = await import(`./platforms/${name}.mjs`)
    await test(new Bench(name, tally, values))
  } catch (error) {
    console.error(`== ${name}: ${error instanceof Error ? error.message : error}`)
    tally.failed++
  }
}
tally.finish()
