// npm run bench -- [--write] [part ...]
//
// Runs every part, or those named. With --write, a full run rewrites the figures in docs/.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { cpus, release, tmpdir } from 'node:os'
import { parseArgs } from 'node:util'
import { broker } from './broker.mjs'
import { confinement, forwarding } from './confinement.mjs'
import { connections } from './connections.mjs'
import { files } from './files.mjs'
import { leaks } from './leaks.mjs'
import { limits } from './limits.mjs'
import { footprint, jobs, output, regressions, scale, spawning, terminals } from './local.mjs'
import { here } from './measure.mjs'
import { neighbours, resizes } from './neighbours.mjs'
import { named } from './named.mjs'
import { delayed, narrow, overSsh, throughE2b } from './remote.mjs'
import { Report } from './report.mjs'
import { sessions } from './sessions.mjs'
import { startup } from './startup.mjs'
import { plain, screen } from './text.mjs'

const PARTS = {
  spawning,
  output,
  startup,
  regressions,
  scale,
  footprint,
  terminals,
  plain,
  screen,
  neighbours,
  resizes,
  jobs,
  limits,
  confinement,
  broker,
  forwarding,
  connections,
  sessions,
  files,
  named,
  delayed,
  narrow,
  throughE2b,
  overSsh,
  leaks,
}

const { values, positionals } = parseArgs({ options: { write: { type: 'boolean' } }, allowPositionals: true })
const unknown = positionals.find((name) => !(name in PARTS))
if (unknown) throw new Error(`there is no part '${unknown}'; there are ${Object.keys(PARTS).join(', ')}`)

const machine = `${cpus().length} cores of ${cpus()[0].model}, Linux ${release().split('-')[0]}, Node ${process.versions.node}.`
console.log(machine)
const report = new Report(mkdtempSync(`${tmpdir()}/spawnkeep-bench-`))
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) await PARTS[name](report)
rmSync(report.scratch, { recursive: true })

if (values.write && positionals.length === 0) {
  let page = readFileSync(here('../docs/performance.md'), 'utf8')
  for (const [name, text] of Object.entries({ machine, ...report.sections() })) {
    page = page.replace(new RegExp(`(?<=<!-- ${name} -->)[^]*(?=<!-- /${name} -->)`), () => `\n\n${text}\n\n`)
  }
  writeFileSync(here('../docs/performance.md'), page)
  writeFileSync(here('../docs/performance.svg'), report.svg())
}
