// `forward`: a port of the host's loopback that leads to a port of a tree.

import type { Forward } from '../../index.js'
import type { Command } from '../command/command.ts'
import { codedError } from '../protocol/errors.ts'
import * as check from '../spec/check.ts'
import { portNumber } from '../spec/confine.ts'
import { listenInEngine } from './local.ts'
import { ADDRESS } from './opening.ts'
import { listenInHost } from './remote.ts'

export async function forward(tree: Command, port: unknown, options: unknown = {}): Promise<Forward> {
  const target = portNumber(port, 'port')
  const given = check.fields(options, 'options', ['localPort'])
  const localPort = check.optional(check.integer(0, 65_535), given.localPort, 'options.localPort') ?? 0
  const { client } = tree
  await client.await(tree.started)
  if (tree.hasEnded) throw codedError('ESRCH', 'forward: the tree has ended')
  const opening = await client.await((client.link ? listenInHost : listenInEngine)(tree, target, localPort))

  // Like a server, it keeps the event loop alive, unless its tree has been told not to.
  const stopWatching = tree.watch(() => {
    client.hold(opening, tree.holdsForwards)
    if (tree.hasEnded) opening.stopListening()
  })
  void opening.closed.finally(() => {
    stopWatching()
    client.hold(opening, false)
  })
  const close = async (): Promise<void> => {
    opening.cut()
    await client.await(opening.closed)
  }
  return { address: ADDRESS, port: opening.port, close, [Symbol.asyncDispose]: close }
}
