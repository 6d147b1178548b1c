/** Keeps the two ends of a stream in memory. */
export interface Collect {
  /** The size of the tail. With the head, it is at most 500 MiB. */
  maxBytes: number
  /** The size of the head, kept as well. Default: 0. */
  headBytes?: number | undefined
  /** Once memory overflows, keeps the whole stream in a file. Default: the middle is dropped. */
  spill?: Spill | undefined
}

/** Keeps the whole of a long stream in a file, on the runtime's machine. */
export interface Spill {
  /** The file is given up if the stream grows longer than this. */
  maxBytes: number
  /** A directory for it, whose files are yours to remove. Default: a private one, which goes with the runtime. */
  dir?: string | undefined
}

/** One piece of a collected stream. */
export interface OutputRead {
  /** Whole characters, decoded as UTF-8. */
  text: string
  /** The byte from which to read next. */
  nextOffset: number
  /** The offset is no longer in memory, and `text` is the tail. */
  lossy: boolean
  /** The file that holds the whole stream, if `spill` has made one. */
  spillPath?: string
}

/** The size of a collected stream, and what became of it. */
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
  /** The file that holds the whole stream, if `spill` has made one. */
  spillPath?: string
}

/** Reads a collected stream, without consuming it. Offsets are bytes of the whole stream. */
export interface OutputReader {
  /**
   * The text from this byte to the present end.
   *
   * @throws A `TypeError` or `RangeError` for a bad offset.
   * @example
   * const { text, nextOffset } = reader.readFrom(0)
   */
  readFrom(byte: number): OutputRead
  /**
   * Yields each new piece from this byte on, until the stream ends. Default: from 0.
   *
   * @throws The errno of a read that failed, after the text before it.
   * @example
   * for await (const { text } of reader.follow()) process.stdout.write(text)
   */
  follow(byte?: number): AsyncIterable<OutputRead>
  /**
   * The two ends of the stream, and its summary.
   *
   * @throws Nothing.
   * @example
   * const { text, totalBytes } = reader.snapshot()
   */
  snapshot(): OutputSummary & {
    /** The head, a marker if bytes were omitted, and the tail. */
    text: string
  }
}

/** Text that is fit for a model: no escape sequences, redraws resolved, and lines clipped to 2000 characters. */
export type Plain =
  | boolean
  | {
      /** Longer lines are clipped, with a marker. Default: 2000. */
      maxLineChars?: number | undefined
    }
