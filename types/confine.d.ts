/**
 * What the tree may touch. A key that is left out restricts nothing, and a relative path starts from
 * `cwd`. Where this cannot be enforced, the start fails with `UNSUPPORTED`.
 */
export interface Confine {
  /** The only places that it may read and execute from, besides those in `write`. */
  read?: readonly string[] | undefined
  /** The only places that it may change, besides `/dev/null`, its terminal and its own stdio. */
  write?: readonly string[] | undefined
  /** `'deny'` refuses every network socket, even on loopback. Unix sockets still work. */
  network?: 'allow' | 'deny' | undefined
}
