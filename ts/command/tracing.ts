// What a command's events look like in a trace.

import type { Outcome } from '../../index.js'
import type { EngineClient } from '../engine/client.ts'
import { isTraced, trace, type Topic } from '../support/trace.ts'

interface Traced {
  readonly client: EngineClient
  readonly id: number
  readonly argv: readonly string[]
  readonly tag: string | undefined
  readonly outcome: Outcome | undefined
  readonly timedOut: boolean
  /** The names that the command has not inherited, if its start is traced and there are any. */
  readonly droppedEnv: string[] | undefined
}

export function traceCommand(topic: Topic, command: Traced, pid: number | undefined): void {
  if (!isTraced(topic)) return
  const { client, id, argv, tag, droppedEnv } = command
  const subject = { id, pid: pid ?? -1, argv, tag, transport: client.link?.name }
  if (topic === 'exit') trace(topic, subject, { ...command.outcome, timedOut: command.timedOut })
  else trace(topic, subject, topic === 'start' && droppedEnv ? { droppedEnv } : undefined)
}
