// `run`: a command from start to proof, with capped output.

import { performance } from 'node:perf_hooks'
import { StringDecoder } from 'node:string_decoder'
import type { OutputSummary, RunResult, RunSpec } from '../types/seam.js'
import type { CommandHandle } from './command/handle.ts'
import type { Reader } from './command/reader.ts'
import type { Collect } from './native/types.ts'
import * as check from './spec/check.ts'
import { COMMAND_KEYS, checkCommand, type CheckedSpec } from './spec/command.ts'
import { input, keptBytes, checkEnding, spill } from './spec/stdio.ts'

const RUN_KEYS = [
  ...COMMAND_KEYS,
  'input',
  'maxBytes',
  'headBytes',
  'maxLines',
  'spill',
  'mergeStderr',
  'drainMs',
  'leftovers',
  'onOutput',
] as const

export async function run(start: (checked: CheckedSpec) => CommandHandle, spec: RunSpec): Promise<RunResult> {
  const began = performance.now()
  const handle = start(checkRun(spec))
  const flush = spec.onOutput && relay(handle, spec.onOutput)
  try {
    await finish(handle)
    flush?.()
    if (handle.readError) throw handle.readError
    const [stdout, stdoutSummary] = excerpt(handle.collected.stdout, spec.maxLines)
    const [stderr, stderrSummary] = excerpt(handle.collected.stderr, spec.maxLines)
    return {
      ...(await handle.done),
      stdout,
      stderr,
      truncated: stdoutSummary.omittedBytes + stderrSummary.omittedBytes > 0,
      output: { stdout: stdoutSummary, stderr: stderrSummary },
      timedOut: handle.timedOut,
      cancelled: handle.aborted,
      durationMs: performance.now() - began,
      leftovers: handle.leftovers,
      usage: handle.usage,
    }
  } finally {
    // Nobody else has the handle, unless it is listed for its kept leftovers.
    if (handle.proof.given) for (const reader of Object.values(handle.collected)) reader.native.settle(true)
  }
}

function checkRun(spec: unknown): CheckedSpec {
  const given = check.fields(spec, 'spec', RUN_KEYS)
  const checked = checkEnding(checkCommand(given), given, 250, 'terminate')
  const total = check.optional(keptBytes, given.maxBytes, 'maxBytes') ?? 256 << 10
  const headBytes = check.optional(check.integer(0, total), given.headBytes, 'headBytes') ?? total >> 1
  const maxLines = check.optional(check.integer(1, 2 ** 32 - 1), given.maxLines, 'maxLines')
  const tee = given.onOutput !== undefined
  if (tee && typeof given.onOutput !== 'function')
    throw check.wrongType(given.onOutput, 'onOutput', 'a function')
  const collect: Collect = {
    type: 'collect',
    maxBytes: total - headBytes,
    headBytes,
    tee,
    spill: spill(given.spill, 'spill', total, maxLines),
  }
  const merged = check.optional(check.flag, given.mergeStderr, 'mergeStderr')
  checked.input = check.optional(input, given.input, 'input')
  checked.spec.stdio = [
    { type: checked.input ? 'input' : 'ignore' },
    collect,
    merged ? { type: 'stdout' } : collect,
  ]
  checked.spec.listLeftovers = true
  return checked
}

/** Waits for `done`, and for the proof and the last output if the tree is being ended. */
async function finish(handle: CommandHandle): Promise<void> {
  try {
    await handle.session.await(handle.done)
  } finally {
    if (handle.terminating) await handle.proof.wait()
    if (handle.proof.given) await handle.session.await(handle.closed)
  }
}

/** Sends text to `onOutput`, and returns the last step. If it throws, the command is ended and `run` rejects. */
function relay(handle: CommandHandle, onOutput: NonNullable<RunSpec['onOutput']>): () => void {
  let thrown: { error: unknown } | undefined
  let open = true
  const emit = (text: string, stream: 'stdout' | 'stderr'): void => {
    try {
      if (text !== '' && open && !thrown) onOutput(text, stream)
    } catch (error) {
      thrown = { error }
      handle.terminate()
    }
  }
  const flushes = (['stdout', 'stderr'] as const).map((stream) => {
    const decoder = new StringDecoder()
    handle.collected[stream]?.listen((bytes) => emit(decoder.write(bytes), stream))
    return () => emit(decoder.end(), stream)
  })
  return () => {
    for (const flush of flushes) flush()
    open = false
    if (thrown) throw thrown.error
  }
}

function excerpt(reader: Reader | undefined, maxLines: number | undefined): [string, OutputSummary] {
  if (reader === undefined) return ['', { totalBytes: 0, omittedBytes: 0 }]
  const { text, end: _, ...summary } = reader.native.snapshot({ lines: maxLines })
  return [text, summary]
}
