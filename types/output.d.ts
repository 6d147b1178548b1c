/** Keeps the two ends of a stream in memory. */
export interface Collect {
  /** The size of the tail. */
  maxBytes: number
  /** The size of the head, kept as well. Default: 0. */
  headBytes?: number | undefined
  /** Once memory overflows, keeps the whole stream in a file. A file in `dir` is yours to remove. */
  spill?: { maxBytes: number; dir?: string | undefined } | undefined
}

export interface OutputRead {
  text: string
  nextOffset: number
  /** The offset is no longer in memory, and `text` is the tail. */
  lossy: boolean
  spillPath?: string
}

export interface OutputSummary {
  /** How many bytes the command wrote. */
  totalBytes: number
  /** How many bytes the cap left out. With `plain` or `encoding`, these are bytes of the text in UTF-8. */
  omittedBytes: number
  /**
   * Whether the stream was read to its own end. It is false while the stream is open, and stays so if
   * the drain ran out while some process still held it. `drainIdleMs` waits for such late output.
   */
  ended: boolean
  /** With `plain`, how many lines the text had before the cap. */
  totalLines?: number
  /** With `plain`, whether binary data was replaced by a note of its size. */
  binary?: boolean
  spillPath?: string
}

/** Reads a collected stream, without consuming it. Offsets are bytes of the whole stream. */
export interface OutputReader {
  readFrom(byte: number): OutputRead
  /** Yields each new piece until the stream ends. */
  follow(byte?: number): AsyncIterable<OutputRead>
  /** The head, a marker if bytes were omitted, and the tail. */
  snapshot(): OutputSummary & { text: string }
}

/** Text that is fit for a model: no escape sequences, redraws resolved, and lines clipped to 2000 characters. */
export type Plain = boolean | { maxLineChars?: number | undefined }
