/** What `waitFor` waits for. It needs `output`, `port` or `http`, and waits for all that are given. */
export interface Readiness {
  /** Looked for in the streams that are collected or go to a file, from their start and with colours removed. */
  output?: string | RegExp | undefined
  /** A port on which this tree must listen, or `true` for any. */
  port?: number | true | undefined
  /**
   * A path, such as `'/health'`, for which the tree must answer with a status below 400. It is asked on `port`, or
   * else on each of the tree's ports. No redirect is followed.
   */
  http?: string | undefined
  /** Rejects the wait with `NOT_READY` after this long. Default: no limit. */
  timeoutMs?: number | undefined
  /** Rejects the wait with the signal's reason. */
  signal?: AbortSignal | undefined
}

/** What `waitFor` has found. */
export interface Ready {
  /** What `output` matched, followed by its groups. */
  match?: string[]
  /** With `http`, the port that answered. With `port: true` alone, the tree's lowest. */
  port?: number
}
