import type { Duplex, PassThrough, Writable } from 'node:stream'
import type { Forward, RefusedConnection } from './confine.js'
import type { TreeUsage, Usage } from './limits.js'
import type { Collect, OutputReader } from './output.js'
import type { Readiness, Ready } from './readiness.js'

export interface Outcome {
  exitCode: number | null
  signal: NodeJS.Signals | null
}

export interface ProcessInfo {
  pid: number
  ppid: number
  argv: string[]
}

export type EndedBy =
  | 'exit'
  | 'terminate'
  | 'abort'
  | 'timeout'
  | 'idle'
  | 'output'
  | 'memory'
  | 'cpu'
  | 'processes'

/** A TCP port on which a member of a tree listens. */
export interface Port {
  port: number
  /** Such as `'127.0.0.1'`, `'0.0.0.0'` or `'::'`. */
  address: string
  /** The member that listens. */
  pid: number
  /** Set if it is in another network than the runtime's, so that `address` does not lead to it. `forward` does. */
  isolated?: true
}

/** What a handle and a terminal both know about their tree. */
export interface Tree {
  /** The root has exited, whatever its output does. It rejects if the start fails or the outcome is lost. */
  readonly exited: Promise<Outcome>
  /** The first thing that began to end the tree. Otherwise it is `'exit'`, once the root has exited. */
  readonly endedBy: EndedBy | undefined
  /** What the tree has used so far. After the proof, it is final. */
  treeUsage(): Promise<TreeUsage>
  /** The TCP ports on which the tree listens, in ascending order. */
  ports(): Promise<Port[]>
  /**
   * Listens on the host's own loopback, and relays each connection to this port of the tree: locally,
   * inside a private network, or on a far side. `localPort` is any free one by default.
   *
   * @example
   * await using page = await server.forward(3000)
   * await fetch(`http://${page.address}:${page.port}/`)
   * @throws `EADDRINUSE` if `localPort` is taken, and `ESRCH` if the tree has ended.
   */
  forward(port: number, options?: { localPort?: number | undefined }): Promise<Forward>
  /** The first 100 distinct connections that the proxy of `confine.network.domains` has turned down while the tree lived. */
  refusedConnections(): Promise<RefusedConnection[]>
  /** Resolves when all of `ready` holds. Rejects with `NOT_READY` if the tree ends or the time runs out first. */
  waitFor(ready: Readiness): Promise<Ready>
}

/** A command and its tree. Disposing of it terminates the tree and waits for the proof. */
export interface Handle extends Tree, AsyncDisposable {
  /** -1 after a failed start, and for a remote command until `started`. */
  readonly pid: number
  readonly started: Promise<number>
  readonly tag: string | undefined
  readonly stdin: Writable | undefined
  readonly stdout: PassThrough | undefined
  readonly stderr: PassThrough | undefined
  readonly collected: { readonly stdout?: OutputReader; readonly stderr?: OutputReader }
  /** The streams of `stdio.extra`, by descriptor. */
  readonly extra: Readonly<Record<number, Duplex | undefined>>
  /** The root has exited, and its output has ended or had `drainMs`. Rejects with `SURVIVORS` if the root outlasts KILL. */
  readonly done: Promise<Outcome>
  readonly timedOut: boolean
  /** Set once the root has exited. */
  readonly usage: Usage | undefined
  /** TERM to the tree, `graceMs`, then KILL until nothing is left. */
  terminate(): void
  /** True once the whole tree is proven gone; false if `signal` aborts first. */
  waitForExit(signal?: AbortSignal): Promise<boolean>
  /** Sends one signal to the root, or to the whole tree. */
  kill(signal: NodeJS.Signals, options?: { tree?: boolean | undefined }): void
  /** The tree's living members, parents first. */
  processes(): Promise<ProcessInfo[]>
  /** Lets the tree outlive its runtime and the host. A later `terminate()` takes that back. */
  release(): Promise<void>
  ref(): void
  unref(): void
}

/** A handle on which the streams that its spec asks for are known to be there. */
export type HandleWith<In, Out, Err, Extra extends number> = Handle &
  ([In] extends ['pipe'] ? { readonly stdin: Writable } : unknown) &
  OutputOf<'stdout', Out> &
  OutputOf<'stderr', Err> &
  (number extends Extra ? unknown : { readonly extra: Readonly<Record<Extra, Duplex>> })

type OutputOf<Name extends string, Mode> = [Mode] extends ['pipe' | undefined]
  ? Readonly<Record<Name, PassThrough>>
  : [Mode] extends [Collect]
    ? { readonly collected: Readonly<Record<Name, OutputReader>> }
    : unknown
