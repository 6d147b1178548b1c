// A forward to a tree on this machine. The engine listens and relays, so a flood costs the event loop nothing.

import type { Command } from '../command/command.ts'
import { async, fromFailure } from '../core.ts'
import { specOf, type Opening } from './opening.ts'

export async function listenInEngine(
  { session, id: tree }: Command,
  port: number,
  localPort: number,
): Promise<Opening> {
  const [listening, closed] = [async.deferred<number>(), async.deferred()]
  const id = session.register({
    receive(event) {
      if (event.type === 'answer' && event.answer.type === 'listening') listening.resolve(event.answer.port)
      else if (event.type === 'failed' || event.type === 'lost') listening.reject(fromFailure(event.failure))
      else if (event.type === 'closed') closed.resolve()
    },
    abandon(error) {
      listening.reject(error)
      closed.resolve()
    },
  })
  session.start(id, specOf({ tree, port, localPort }), '')
  return {
    port: await listening.promise,
    closed: closed.promise,
    // The engine sees the tree go before the host does.
    stopListening: async.noop,
    cut: () => session.request(id, { type: 'terminate', signal: 'SIGKILL' }),
  }
}
