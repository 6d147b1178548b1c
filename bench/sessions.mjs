// What a shell session adds to the cost of its shell.

import { mkdtempSync, writeFileSync } from 'node:fs'
import { createShellSession, run } from 'spawnkeep'
import { delayedRuntime, ROUND_TRIP_MS } from './links.mjs'
import { interleave, time } from './measure.mjs'

/** About 100 kB of functions of the usual size, and a wait. */
const PROFILE = `${Array.from(
  { length: 250 },
  (_, index) => `tool_${index}() {
  local name="\${1:-default}" found=''
  case "$name" in
    --help | -h) printf 'usage: %s [name]\\n' "tool_${index}" >&2; return 2 ;;
    *) found="$(command -v "$name" 2>/dev/null)" ;;
  esac
  if [ -n "$found" ] && [ -x "$found" ]; then
    echo "tool ${index} has found $name at $found"
  else
    echo "tool ${index} cannot find $name in any of the usual places" >&2
    return 1
  fi
}\n`,
).join('')}sleep 0.3\n`

/**
 * Scripts that make a state of each kind. bash itself takes quadratic time to list many names, so those have
 * no target against a smaller state.
 *
 * @type {Record<string, { script: (tenths: number) => string, limit: number }>}
 */
const GROWING = {
  'a value of 5 MB': { script: (tenths) => `printf -v big %${tenths * 500_000}s`, limit: 12 },
  '10,000 variables': {
    script: (tenths) => `for i in {1..${tenths * 1000}}; do declare "v$i=value $i"; done`,
    limit: Infinity,
  },
  '5,000 functions': {
    script: (tenths) => `for i in {1..${tenths * 500}}; do eval "f$i() { echo $i; }"; done`,
    limit: Infinity,
  },
}

/** @type {(session: import('spawnkeep').ShellSession) => () => Promise<number>} */
const emptyCall = (session) => () => time(() => session.run('', { check: true }))

/** @param {import('./report.mjs').Report} report */
export async function sessions(report) {
  const plain = await createShellSession()
  const bare = () => time(() => run({ argv: [plain.shell.path, '-c', 'true'] }))
  const times = await interleave(1000, { spawnkeep: emptyCall(plain), '`bash -c true`': bare })
  report.ratio('Session: an empty call', times, '`bash -c true`', 2)
  const remembered = () => time(() => run(plain.command('', { remember: true })))
  const jobs = await interleave(500, { spawnkeep: remembered, '`bash -c true`': bare })
  report.ratio('Session: an empty command with `remember`', jobs, '`bash -c true`', 2)

  for (const [what, { script, limit }] of Object.entries(GROWING)) {
    const [small, large] = await Promise.all([createShellSession(), createShellSession()])
    await Promise.all([small.run(script(1), { check: true }), large.run(script(10), { check: true })])
    const list = 'declare -p; declare -f'
    const { stdout: input } = await large.run(list, { maxBytes: 64 << 20 })
    const argv = [plain.shell.path, '-c', `. /dev/stdin 2>/dev/null; { ${list}; } >/dev/null`]
    const sizes = await interleave(7, {
      spawnkeep: emptyCall(large),
      'a tenth of that': emptyCall(small),
      'bash, reading and listing it': () => time(() => run({ argv, input })),
    })
    report.ratio(`Session: an empty call with ${what}`, sizes, 'a tenth of that', limit)
    report.ratio(
      `Session: an empty call with ${what}, beside its shell`,
      sizes,
      'bash, reading and listing it',
      2,
    )
    await Promise.all([small.dispose(), large.dispose()])
  }

  // The old session has now had 1,000 calls. The new one takes its turns from the 10th on.
  const young = await createShellSession()
  for (let count = 0; count < 9; count++) await young.run('')
  const ages = await interleave(50, { spawnkeep: emptyCall(plain), 'from the 10th': emptyCall(young) })
  report.ratio('Session: calls from the 1,000th on', ages, 'from the 10th', 1.1)

  const env = { HOME: mkdtempSync(`${report.scratch}/home-`) }
  writeFileSync(`${env.HOME}/.bashrc`, PROFILE)
  const withProfile = await createShellSession({ profile: true, env })
  const anew = () => time(() => run({ argv: [plain.shell.path, '-i', '-c', ':'], env }))
  const loaded = await interleave(15, { spawnkeep: emptyCall(withProfile), 'a new shell': anew })
  report.speedup('Session: an empty call, after a profile of 300 ms and 100 kB', loaded, 'a new shell', 10)

  const far = delayedRuntime(report.scratch, 'session')
  const { call } = await interleave(9, { call: emptyCall(await far.createShellSession()) })
  report.amount('Session: a call on a warm link', call / ROUND_TRIP_MS, 'round trips', 1.5)
  await Promise.all([plain, young, withProfile, far].map((each) => each.dispose()))
}
