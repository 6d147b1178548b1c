// `run`: a command from start to proof, with capped output.

import { performance } from 'node:perf_hooks'
import type { RunResult, RunSpec, TreeUsage } from '../../index.js'
import type { CommandHandle } from '../handle/handle.ts'
import { codedError } from '../protocol/errors.ts'
import type { CheckedSpec } from '../spec/command.ts'
import { describeCommand, describeOutcome, lastLines } from '../text/describe.ts'
import { feed } from './input.ts'
import { endOnOverflow, hasOverflowed, kept, reportOutput } from './output.ts'
import { checkRun } from './spec.ts'

type Result = RunResult<string | Buffer>

export async function run(start: (checked: CheckedSpec) => CommandHandle, spec: RunSpec): Promise<Result> {
  const began = performance.now()
  const [checked, options] = checkRun(spec)
  const handle = start(checked)

  // An error from the caller's own code ends the command, and is thrown after the proof.
  let thrown: { error: unknown } | undefined
  const fail = (error: unknown): void => {
    thrown ??= { error }
    handle.terminate()
  }
  const flush = options.onOutput && reportOutput(handle, options, fail)
  const stopFeeding = options.source && handle.input && feed(handle.input, options.source, fail)
  if (options.failsOnOverflow) endOnOverflow(handle, options)
  try {
    await finish(handle)
    // A quick command can end before its overflow is noticed.
    const overflowed = options.failsOnOverflow && hasOverflowed(handle, options)
    if (overflowed) handle.terminateWith('SIGTERM', 'output')
    flush?.()
    if (overflowed || thrown) await finish(handle)
    if (thrown) throw thrown.error
    if (handle.readError) throw handle.readError

    const treeUsage = await handle.treeUsage().catch(() => usageOfRoot(handle))
    const refusedConnections = await handle.refusedConnections().catch(() => [])
    const appeared = await handle.appeared().catch(() => [])
    const [stdout, stderr] = [kept(handle, 'stdout', options), kept(handle, 'stderr', options)]
    const { endedBy = 'exit' } = handle
    const result: Result = {
      ...(await handle.done),
      stdout: stdout.output,
      stderr: stderr.output,
      truncated: stdout.truncated || stderr.truncated,
      output: { stdout: stdout.summary, stderr: stderr.summary },
      endedBy: overflowed && endedBy === 'exit' ? 'output' : endedBy,
      timedOut: handle.timedOut,
      cancelled: handle.aborted,
      durationMs: performance.now() - began,
      leftovers: handle.leftovers,
      usage: handle.usage,
      treeUsage,
      refusedConnections,
      appeared,
    }
    if (overflowed) throw failure('OUTPUT_LIMIT', handle, result)
    if (options.check && (result.exitCode !== 0 || endedBy !== 'exit'))
      throw failure('COMMAND_FAILED', handle, result)
    return result
  } finally {
    stopFeeding?.()
    // Nobody else has the handle, unless it is listed for its kept leftovers.
    if (handle.proof.given) handle.freeOutput()
  }
}

/** Waits for `done`, and for the proof and the last output if the tree is being ended. */
async function finish(handle: CommandHandle): Promise<void> {
  try {
    await handle.client.await(handle.done)
    if (handle.released) await handle.release()
    if (handle.transcripts && !handle.terminating) await handle.ask({ type: 'flush' })
  } finally {
    if (handle.terminating) await handle.proof.wait()
    if (handle.proof.given) await handle.client.await(handle.closed)
  }
}

/** All that is known if the keeper was lost after the root had exited. */
function usageOfRoot({ usage }: CommandHandle): TreeUsage {
  return { cpuMs: usage ? usage.userMs + usage.systemMs : 0, peakMemoryBytes: usage?.maxRssBytes ?? 0 }
}

function failure(code: 'COMMAND_FAILED' | 'OUTPUT_LIMIT', handle: CommandHandle, result: Result): Error {
  const quote = handle.collected.stderr
    ? lastLines('stderr', result.stderr)
    : lastLines('output', result.stdout)
  const message = `${describeCommand(handle.argv)} ${describeOutcome(result, result.endedBy)}${quote}`
  return Object.assign(codedError(code, message), { result })
}
