// What `run` does with a command's output: as it comes, and at the end.

import { StringDecoder } from 'node:string_decoder'
import type { OutputSummary } from '../../index.js'
import type { Reader } from '../command/reader.ts'
import type { CommandHandle } from '../handle/handle.ts'
import { addon } from '../native/load.ts'
import type { NativeDecoder } from '../native/types.ts'
import type { RunOptions } from './spec.ts'

const STREAMS = ['stdout', 'stderr'] as const

/** Sends text to `onOutput`, and returns the last step. */
export function reportOutput(
  handle: CommandHandle,
  options: RunOptions,
  fail: (error: unknown) => void,
): () => void {
  let open = true
  const emit = (text: string, stream: 'stdout' | 'stderr'): void => {
    try {
      if (text !== '' && open) options.onOutput?.(text, stream)
    } catch (error) {
      open = false
      fail(error)
    }
  }
  const flushes = STREAMS.map((stream) => {
    const decoder = options.label === undefined ? utf8Decoder() : new (addon().Decoder)(options.label)
    handle.collected[stream]?.listen((bytes) => open && emit(decoder.decode(bytes, false), stream))
    return () => emit(decoder.decode(new Uint8Array(), true), stream)
  })
  return () => {
    for (const flush of flushes) flush()
    open = false
  }
}

function utf8Decoder(): Pick<NativeDecoder, 'decode'> {
  const decoder = new StringDecoder()
  return { decode: (bytes, last) => (last ? decoder.end() : decoder.write(bytes)) }
}

/** Ends the tree as soon as one of its streams passes the cap. */
export function endOnOverflow(handle: CommandHandle, options: RunOptions): void {
  const guard = async (reader: Reader): Promise<void> => {
    // The next change is asked for before each look, so that none can fall between the two.
    while (!handle.settled && !reader.native.watch()) {
      if (passesCap(reader, options)) return handle.terminateWith('SIGTERM', 'output')
      await reader.nextChange()
    }
  }
  for (const reader of cappedReaders(handle)) void guard(reader)
}

export function hasOverflowed(handle: CommandHandle, options: RunOptions): boolean {
  return cappedReaders(handle).some((reader) => passesCap(reader, options))
}

function cappedReaders({ transcripts, collected }: CommandHandle): Reader[] {
  return Object.values(transcripts ?? collected)
}

function passesCap(reader: Reader, { maxBytes, maxLines }: RunOptions): boolean {
  if (reader.totalBytes > maxBytes) return true
  return maxLines !== undefined && reader.native.snapshot({ lines: maxLines }).omittedBytes > 0
}

export interface Kept {
  output: string | Buffer
  summary: OutputSummary
  truncated: boolean
}

/** What is left of a stream after the cap. */
export function kept(
  handle: CommandHandle,
  stream: 'stdout' | 'stderr',
  { form, maxLines }: RunOptions,
): Kept {
  const [raw, transcript] = [handle.collected[stream], handle.transcripts?.[stream]]
  const cut = raw && !transcript && form === 'text' ? { lines: maxLines } : { bytes: 0 }
  const {
    text,
    end: _,
    ...sizes
  } = raw?.native.snapshot(cut) ?? { text: '', end: 0, totalBytes: 0, omittedBytes: 0 }
  // A merged stderr is the same stream as stdout.
  const summary = { ...sizes, ended: (raw ?? handle.collected.stdout)?.ended ?? true }
  let output: string | Buffer = text
  if (form === 'buffer') {
    output = Buffer.concat(raw?.native.pieces(false).map(({ bytes }) => bytes) ?? [])
    summary.omittedBytes = summary.totalBytes - output.length
  } else if (transcript) {
    const excerpt = transcript.native.snapshot({ lines: maxLines, wholeLines: form === 'plain' })
    output = excerpt.text
    summary.omittedBytes = excerpt.omittedBytes
  }
  const { lines = 0, binaryBytes = 0 } = transcript?.progress ?? {}
  return {
    output,
    summary: form === 'plain' ? { ...summary, totalLines: lines, binary: binaryBytes > 0 } : summary,
    truncated: summary.omittedBytes > 0 || (transcript?.omissions ?? 0) > 0,
  }
}
