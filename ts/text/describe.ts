// The parts of an error's message that tell what a command did.

import type { EndedBy, Outcome } from '../../index.js'
import { plainText } from './plain.ts'

const MAX_COMMAND_CHARS = 200
const MAX_QUOTE_CHARS = 2000

const ENDINGS: Record<Exclude<EndedBy, 'exit'>, string> = {
  terminate: 'was terminated',
  abort: 'was aborted',
  timeout: 'timed out',
  idle: 'timed out for lack of output',
  output: 'printed more than its cap allows',
  memory: 'passed its memory limit',
  cpu: 'passed its CPU limit',
  processes: 'passed its limit on processes',
  lost: 'lost its keeper, its confinement or its link',
}

export function describeCommand(argv: readonly string[]): string {
  const line = argv.map((word) => (/^[^\s"']+$/.test(word) ? word : JSON.stringify(word))).join(' ')
  return `\`${line.slice(0, MAX_COMMAND_CHARS)}${line.length > MAX_COMMAND_CHARS ? '...' : ''}\``
}

/** The rest of a sentence that begins with the command. */
export function describeOutcome({ exitCode, signal }: Outcome, endedBy: EndedBy | undefined): string {
  const status = signal === null ? `exited with code ${exitCode}` : `was killed by ${signal}`
  return endedBy === undefined || endedBy === 'exit' ? status : `${ENDINGS[endedBy]}, and ${status}`
}

/** A paragraph that quotes the end of a stream, or nothing if the stream is blank. */
export function lastLines(stream: string, output: string | Buffer): string {
  const start = -4 * MAX_QUOTE_CHARS
  const text = plainText(typeof output === 'string' ? output.slice(start) : output.subarray(start)).trimEnd()
  return text === '' ? '' : `\n\nThe end of its ${stream}:\n${text.slice(-MAX_QUOTE_CHARS)}`
}
