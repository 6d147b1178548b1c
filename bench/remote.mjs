// The remote measurements. Each function records its rows in a report.

import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { createRuntime } from 'spawnkeep'
import { ssh } from 'spawnkeep/remote'
import { startE2b } from '../__test__/support/e2b-server.mjs'
import { hasSshd, startSshd } from '../__test__/support/sshd.mjs'
import { delayedRuntime, ROUND_TRIP_MS, runtimeBehind } from './links.mjs'
import { converse, here, interleave, time } from './measure.mjs'

/** @typedef {import('./report.mjs').Report} Report */

/** @param {Report} report */
export async function delayed(report) {
  const [slow, quick] = [ROUND_TRIP_MS / 2, 0].map((ms) => delayedRuntime(report.scratch, String(ms), ms))
  const echo = (runtime) => runtime.run({ argv: ['echo', 'hi'] })
  const hundred = (runtime) => time(() => Promise.all(Array.from({ length: 100 }, () => echo(runtime))))
  const times = await interleave(9, {
    run: () => time(() => echo(slow)),
    async terminate() {
      const handle = slow.spawn({ argv: ['sleep', '20'] })
      await handle.started
      return time(() => handle[Symbol.asyncDispose]())
    },
    hundred: () => hundred(slow),
    ownTime: () => hundred(quick),
  })
  report.amount('Remote: warm `run` of `echo hi`', times.run / ROUND_TRIP_MS, 'round trips', 1.5)
  report.amount('Remote: `terminate()` to proof', times.terminate / ROUND_TRIP_MS, 'round trips', 1.5)
  report.amount(
    'Remote: 100 commands at once, beyond their own time',
    (times.hundred - times.ownTime) / ROUND_TRIP_MS,
    'round trips',
    3,
  )

  const crossed = () => Number(readFileSync(`${report.scratch}/bytes-${ROUND_TRIP_MS / 2}`, 'utf8'))
  const before = crossed()
  const { output } = await slow.run({ argv: ['head', '-c', '1G', '/dev/zero'] })
  if (output.stdout.totalBytes !== 2 ** 30) throw new Error('the collector miscounted')
  report.amount(
    'Remote: what crosses the link for 1 GiB, collected',
    (crossed() - before) / 2 ** 20,
    'MiB',
    16,
  )
  await Promise.all([slow.dispose(), quick.dispose()])
}

/** @param {Report} report */
export async function narrow(report) {
  const runtime = runtimeBehind(report.scratch, '../__test__/fixtures/thin-link.cjs', '500000')
  const flood = runtime.spawn({ argv: ['cat', '/dev/zero'], timeoutMs: 60_000 })
  await once(flood.stdout.resume(), 'data')
  let worst = 0
  for (let round = 0; round < 9; round++)
    worst = Math.max(worst, await time(() => runtime.run({ argv: ['true'] })))
  report.amount('Remote: `true` beside a piped flood at 500 kB/s, worst of 9', worst, 'ms', 1000)
  await runtime.dispose()
}

/** @param {Report} report */
export async function throughE2b(report) {
  const server = await startE2b(mkdtempSync(`${report.scratch}/e2b-`))
  const host = converse([process.execPath, here('e2b-host.mjs'), server.url])
  const { missing, growth } = await host.read()
  await host.close()
  server.stop()
  report.amount('Remote: bytes missing from 1 GiB piped through the E2B SDK', Math.abs(missing), '', 0)
  report.amount('Host growth during that', growth, 'MiB', 128)
}

/** @param {Report} report */
export async function overSsh(report) {
  if (!hasSshd) return console.error('sshd is not installed, so the rate over ssh was not measured')
  const dir = mkdtempSync(`${report.scratch}/ssh-`)
  const { client, stop } = await startSshd(dir)
  writeFileSync(`${dir}/data`, Buffer.alloc(256 << 20, randomBytes(1 << 20)))
  const runtime = createRuntime({ transport: ssh('127.0.0.1', client) })
  const settings = Object.entries(client.options).map(([key, value]) => `-o${key}=${value}`)
  const plain = () =>
    spawn('ssh', [
      ...client.args,
      ...settings,
      '-p',
      client.port,
      '-i',
      client.identity,
      '127.0.0.1',
      'cat ~/data',
    ])
  // From the first byte, so that plain ssh is not charged for its handshake.
  const rest = async ({ stdout }) => (await once(stdout, 'data'), time(() => once(stdout, 'end')))
  const times = await interleave(7, {
    spawnkeep: () => rest(runtime.spawn({ argv: ['cat', `${dir}/data`] })),
    'ssh host cat': () => rest(plain()),
  })
  report.ratio('Remote: 256 MiB piped over loopback ssh', times, 'ssh host cat', 2)
  await runtime.dispose()
  await stop()
}
