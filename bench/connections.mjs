// Whether a new connection through `forward` costs more once the tree has many.

import { once } from 'node:events'
import { connect } from 'node:net'
import { spawn } from 'spawnkeep'
import { interleave, time } from './measure.mjs'

const SERVER = "net.createServer((peer) => peer.on('error', () => {}).write('!')).listen(0, '127.0.0.1')"

/** @type {(forward: { address: string, port: number }) => Promise<import('node:net').Socket>} */
async function greeted({ address, port }) {
  const socket = connect(port, address).on('error', () => {})
  await once(socket, 'data')
  return socket
}

/** @param {import('./report.mjs').Report} report */
export async function connections(report) {
  const trees = [0, 1].map(() => spawn({ argv: [process.execPath, '-e', SERVER], timeoutMs: 120_000 }))
  const [busy, idle] = await Promise.all(
    trees.map(async (tree) => tree.forward((await tree.waitFor({ port: true })).port)),
  )
  const open = []
  while (open.length < 2000) open.push(await greeted(busy))
  const times = await interleave(200, {
    spawnkeep: () => time(async () => (await greeted(busy)).destroy()),
    'the first': () => time(async () => (await greeted(idle)).destroy()),
  })
  report.ratio('A connection through `forward`, with 2,000 open', times, 'the first', 2)
  for (const socket of open) socket.destroy()
  await Promise.all(trees.map((tree) => tree[Symbol.asyncDispose]()))
}
