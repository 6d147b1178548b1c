/** What `waitFor` waits for. */
export interface Readiness {
  /** Looked for in the collected streams, from their start and with colours removed. */
  output?: string | RegExp | undefined
  /** A port on which this tree must listen, or `true` for any. */
  port?: number | true | undefined
  /** Default: no limit. */
  timeoutMs?: number | undefined
  /** Rejects the wait with the signal's reason. */
  signal?: AbortSignal | undefined
}

export interface Ready {
  /** What `output` matched, followed by its groups. */
  match?: string[]
  port?: number
}
