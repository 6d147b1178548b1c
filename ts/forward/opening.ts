// What the two kinds of forward have in common.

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
