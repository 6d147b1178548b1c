// A forward to a tree on this machine. The engine listens and relays, so a flood costs the event loop nothing.

import type { Command } from '../command/command.ts'
import { fromFailure } from '../protocol/errors.ts'
import { deferred, noop } from '../support/async.ts'
import type { Opening } from './opening.ts'

export async function listenInEngine(
  { client, id: tree }: Command,
  port: number,
  localPort: number,
): Promise<Opening> {
  const [listening, closed] = [deferred<number>(), deferred()]
  const id = client.register({
    receive(event) {
      if (event.type === 'answer' && event.answer.type === 'listening') listening.resolve(event.answer.port)
      else if (event.type === 'failed' || event.type === 'unproven')
        listening.reject(fromFailure(event.failure))
      else if (event.type === 'closed') closed.resolve()
    },
    abandon(error) {
      listening.reject(error)
      closed.resolve()
    },
  })
  client.start(id, { listen: { tree, port, localPort } })
  return {
    port: await listening.promise,
    closed: closed.promise,
    // The engine sees the tree go before the host does.
    stopListening: noop,
    cut: () => client.request(id, { type: 'terminate', signal: 'SIGKILL', cause: 'terminate' }),
  }
}
