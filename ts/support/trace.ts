// Tracing, on `node:diagnostics_channel` and under NODE_DEBUG=spawnkeep.

import { channel } from 'node:diagnostics_channel'
import { debuglog } from 'node:util'

const channels = {
  start: channel('spawnkeep:start'),
  exit: channel('spawnkeep:exit'),
  escalation: channel('spawnkeep:escalation'),
  proof: channel('spawnkeep:proof'),
  profile: channel('spawnkeep:profile'),
}
const debug = debuglog('spawnkeep')

export type Topic = keyof typeof channels

/** All that a trace may know of a command. Its environment and input are not here. */
interface Subject {
  id: number
  pid: number
  argv: readonly string[]
  tag: string | undefined
  /** The transport's name, for a remote command. */
  transport: string | undefined
}

export function isTraced(name: Topic): boolean {
  return channels[name].hasSubscribers || debug.enabled !== false
}

export function trace(name: Topic, subject: Subject, details?: object): void {
  const message = { ...subject, argv: [...subject.argv], ...details }
  channels[name].publish(message)
  debug('%s %j', name, message)
}
