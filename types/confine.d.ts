/**
 * What the tree may touch. A key that is left out restricts nothing, a relative path starts from
 * `cwd`, and `~/` from the user's home. `hide`, `readOnly` and `except` take patterns with `*` and `**`.
 * Where a key cannot be enforced, the start fails with `UNSUPPORTED`.
 */
export interface Confine {
  /** The only places that it may read and execute from, besides those in `write`. Default: everywhere. */
  read?: readonly string[] | undefined
  /** The only places that it may change, besides `/dev/null`, its terminal and its own stdio. Default: everywhere. */
  write?: readonly string[] | undefined
  /** Places that it cannot change, move or remove, even inside `write`. Each must exist, unless it is a pattern. Default: none. */
  readOnly?: readonly string[] | undefined
  /** Places whose contents it cannot read or change, even inside `read` or `write`. They need not exist. Default: none. */
  hide?: readonly string[] | undefined
  /** Places inside `hide` or `readOnly` to which that rule does not apply. The deepest rule wins, and this wins a tie. Default: none. */
  except?: readonly string[] | undefined
  /** Folders that it sees as they are and may write, but whose changes are its own and go with it. Default: none. */
  overlay?: readonly string[] | undefined
  /** Read-only files that it sees with this text, by their paths. Default: none. */
  contents?: Readonly<Record<string, string>> | undefined
  /**
   * `'private'` gives it an empty, writable `/tmp` and `/dev/shm`, and terminals of its own. `'folder'` gives it
   * a private folder as `TMPDIR`, and needs no namespace. Either goes with the tree. Default: the machine's.
   */
  tmp?: 'private' | 'folder' | undefined
  /**
   * `'deny'` refuses every network socket, even on loopback. An object gives the tree a loopback of its
   * own, and nothing else that the object does not name. Default: `'allow'`.
   */
  network?: 'allow' | 'deny' | PrivateNetwork | undefined
  /** `'own'` lets it connect only to Unix sockets that were made inside. Default: any that its user may. */
  sockets?: 'own' | undefined
  /** `'own'` lets it signal only processes inside. Default: any that its user may. */
  signals?: 'own' | undefined
}

/** The ways out of a private network. */
export interface PrivateNetwork {
  /** Up to 100 TCP ports of the runtime machine's loopback, which appear on the tree's own. Default: none. */
  hostPorts?: readonly number[] | undefined
  /**
   * What it may reach through a proxy, such as `'example.com'`, `'*.example.com'` or `'example.com:22'`.
   * An entry without a port allows every port. Default: there is no proxy.
   */
  domains?: readonly string[] | undefined
}

/** A confinement that several commands share, with one private network and one `/tmp`. Give it as a spec's `confine`. */
export interface Confinement extends AsyncDisposable {
  /**
   * Replaces `network.domains` for new connections, and closes those that the new list does not allow.
   *
   * @throws `ERR_INVALID_ARG_VALUE` unless the rules had `domains`, even an empty list.
   * @example
   * const confinement = await createConfinement({ network: { domains: [] } })
   * await confinement.setDomains(['registry.npmjs.org'])
   */
  setDomains(domains: readonly string[]): Promise<void>
  /**
   * Ends the commands that use it, and waits for their proofs. Later starts fail with `DISPOSED`.
   *
   * @throws `SURVIVORS`, `KEEPER_LOST` or `TRANSPORT_LOST` if there can be no proof.
   * @example
   * const confinement = await createConfinement({ tmp: 'private' })
   * await confinement.dispose()
   */
  dispose(): Promise<void>
}

/** How `workspacePolicy` differs from its defaults. */
export interface WorkspacePolicyOptions {
  /** `'commit'` makes the repository writable, which lets a command prepare code for your own git to run. Default: `'read'`. */
  git?: 'read' | 'commit' | undefined
  /** The policy's `network`. Default: `{}`, a private loopback with no way out. */
  network?: Confine['network']
  /** More places to write, also in the home folder. Relative paths start from the workspace. Default: none. */
  write?: readonly string[] | undefined
  /** More places to hide. Default: none. */
  hide?: readonly string[] | undefined
  /** Places that the policy is not to hide or protect, such as `'.env'` or `'~/notes'`. Default: none. */
  except?: readonly string[] | undefined
}

/** A connection that the proxy of `network.domains` has turned down. */
export interface RefusedConnection {
  /** The name or address that was asked for. */
  host: string
  /** The port that was asked for. */
  port: number
}

/** A port of the host's own loopback that leads to a port of a tree. It closes with the tree. */
export interface Forward extends AsyncDisposable {
  /** Where the host listens: `'127.0.0.1'`. */
  readonly address: string
  /** The port on which the host listens. */
  readonly port: number
  /**
   * Stops listening, and resets the connections that are open.
   *
   * @throws Nothing.
   * @example
   * const page = await handle.forward(3000)
   * await page.close()
   */
  close(): Promise<void>
}
