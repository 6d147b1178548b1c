// What loading the package costs, with a fresh process for each sample.

import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { buildLastRelease } from './last-release.mjs'
import { here, interleave, time } from './measure.mjs'
import { LAST_RELEASE } from './peers.mjs'

/** @type {(...args: string[]) => Promise<{ stdout: string }>} Variables such as NODE_OPTIONS can slow Node's own start. */
const node = (...args) => promisify(execFile)(process.execPath, args, { env: {} })

/** @param {import('./report.mjs').Report} report */
export async function startup(report) {
  buildLastRelease()
  const first = (/** @type {string} */ peer) => async () => {
    const script = `import { PEERS } from '${here('peers.mjs')}'
      const began = performance.now()
      await (await PEERS['${peer}']())(['/bin/true']).done
      console.log(performance.now() - began)`
    return Number((await node('--input-type=module', '-e', script)).stdout)
  }
  const peers = ['spawnkeep', 'last release', 'execa', 'tinyexec']
  const firsts = await interleave(25, Object.fromEntries(peers.map((peer) => [peer, first(peer)])))
  for (const [peer, limit] of Object.entries({ 'last release': 1.05, execa: 0.5, tinyexec: Infinity }))
    report.ratio('Import plus first command, in a fresh process', firsts, peer, limit)

  const starts = await interleave(41, {
    bare: () => time(() => node('-e', '0')),
    registered: () => time(() => node('--require', here('../dist/register.cjs'), '-e', '0')),
    released: () => time(() => node('--require', `${LAST_RELEASE.folder}/dist/register.cjs`, '-e', '0')),
  })
  const added = {
    spawnkeep: starts.registered - starts.bare,
    'last release': starts.released - starts.bare,
    'a bare `node -e 0`': starts.bare,
  }
  const work = 'What `register` adds to a process that starts no child'
  report.ratio(work, added, 'a bare `node -e 0`', 0.25)
  report.ratio(work, added, 'last release', 1.05)
}
