// What the two kinds of forward have in common.

import type { Forward, Spec } from '../protocol/wire.ts'

export const ADDRESS = '127.0.0.1'

/** A port on which the host listens, with its connections. */
export interface Opening {
  readonly port: number
  /** Resolves once the port and every connection have closed. */
  readonly closed: Promise<void>
  /** The tree has gone. Its clients still get what it had sent. */
  stopListening(): void
  /** Closes the port, and resets every connection. */
  cut(): void
}

/** The engine starts a forward as it does a command, but reads nothing of the program. */
export function specOf(forward: Forward): Spec {
  return {
    program: { file: '', argv: [], env: { inherit: false }, graceMs: 0 },
    stdio: [],
    drainMs: 0,
    forward,
  }
}
