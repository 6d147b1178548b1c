// `forward`: a port of the host's loopback that leads to a port of a tree.

import type { Forward } from '../../index.js'
import type { Command } from '../command/command.ts'
import { check, codedError, confine } from '../core.ts'
import { listenInEngine } from './local.ts'
import { ADDRESS } from './opening.ts'
import { listenInHost } from './remote.ts'

export async function forward(tree: Command, port: unknown, options: unknown = {}): Promise<Forward> {
  const target = confine.portNumber(port, 'port')
  const given = check.fields(options, 'options', ['localPort'])
  const localPort = check.optional(check.integer(0, 65_535), given.localPort, 'options.localPort') ?? 0
  const { session } = tree
  await session.await(tree.started)
  if (tree.hasEnded) throw codedError('ESRCH', 'forward: the tree has ended')
  const opening = await session.await((session.link ? listenInHost : listenInEngine)(tree, target, localPort))

  // Like a server, it keeps the event loop alive, unless its tree has been told not to.
  const stopWatching = tree.watch(() => {
    session.hold(opening, tree.referenced)
    if (tree.hasEnded) opening.stopListening()
  })
  void opening.closed.finally(() => {
    stopWatching()
    session.hold(opening, false)
  })
  const close = async (): Promise<void> => {
    opening.cut()
    await session.await(opening.closed)
  }
  return { address: ADDRESS, port: opening.port, close, [Symbol.asyncDispose]: close }
}
