import type { Duplex, PassThrough, Writable } from 'node:stream'
import type { Forward, RefusedConnection } from './confine.js'
import type { TreeUsage, Usage } from './limits.js'
import type { Collect, OutputReader } from './output.js'
import type { Readiness, Ready } from './readiness.js'

/** How a command's first process, its root, ended. */
export interface Outcome {
  /** Its exit code, or `null` if a signal ended it. */
  exitCode: number | null
  /** The signal that ended it, or `null` if it exited. */
  signal: NodeJS.Signals | null
}

/** A living member of a tree. */
export interface ProcessInfo {
  /** Its id, on the runtime's machine. */
  pid: number
  /** Its parent's id. */
  ppid: number
  /** Its command line, as the system reports it. */
  argv: string[]
}

/**
 * What ended a command. `'output'` is for `overflow: 'fail'`, and the three after it are for `treeLimits`. `'lost'` is
 * for the death of a helper process, or the loss of a link.
 */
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
  | 'lost'

/** A TCP port on which a member of a tree listens. */
export interface Port {
  /** The port's number. */
  port: number
  /** Such as `'127.0.0.1'`, `'0.0.0.0'` or `'::'`. */
  address: string
  /** The member that holds it. */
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
  /**
   * What the tree has used so far. After the proof, it is final.
   *
   * @throws `KEEPER_LOST` or `TRANSPORT_LOST` if the tree can no longer be asked.
   * @example
   * const { cpuMs, peakMemoryBytes } = await handle.treeUsage()
   */
  treeUsage(): Promise<TreeUsage>
  /**
   * The TCP ports on which the tree listens, in ascending order.
   *
   * @throws `KEEPER_LOST` or `TRANSPORT_LOST` if the tree can no longer be asked.
   * @example
   * for (const { address, port } of await handle.ports()) console.log(address, port)
   */
  ports(): Promise<Port[]>
  /**
   * Listens on the host's own loopback, and relays each connection to this port of the tree: locally,
   * inside a private network, or on a far side.
   *
   * @example
   * await using page = await handle.forward(3000)
   * await fetch(`http://${page.address}:${page.port}/`)
   * @throws `EADDRINUSE` if `localPort` is taken, and `ESRCH` if the tree has ended.
   */
  forward(
    port: number,
    options?: {
      /** The port on which the host listens. Default: any that is free. */
      localPort?: number | undefined
    },
  ): Promise<Forward>
  /**
   * The first 100 distinct connections that the proxy of `confine.network.domains` has turned down while the tree
   * lived.
   *
   * @throws `KEEPER_LOST` or `TRANSPORT_LOST` if the tree can no longer be asked.
   * @example
   * for (const { host, port } of await handle.refusedConnections()) console.log(host, port)
   */
  refusedConnections(): Promise<RefusedConnection[]>
  /**
   * The first 100 paths that match `confine.hide` or `confine.readOnly`, and have come to exist while the
   * tree lived. They are absolute.
   *
   * @throws `KEEPER_LOST` or `TRANSPORT_LOST` if the tree can no longer be asked.
   * @example
   * for (const path of await handle.appeared()) console.log(path)
   */
  appeared(): Promise<string[]>
  /**
   * Resolves when all of `ready` holds. It never ends the tree.
   *
   * @throws `NOT_READY` if the tree ends or the time runs out first. The signal's reason if it aborts.
   * @example
   * const { port } = await handle.waitFor({ http: '/health', timeoutMs: 30_000 })
   */
  waitFor(ready: Readiness): Promise<Ready>
}

/** A command and its tree. Disposing of it terminates the tree and waits for the proof. */
export interface Handle extends Tree, AsyncDisposable {
  /** The root's id. It is -1 after a failed start, and for a remote command until `started`. */
  readonly pid: number
  /** Resolves with the root's id once it runs its program. It rejects with the errno if the start fails. */
  readonly started: Promise<number>
  /** The spec's label. */
  readonly tag: string | undefined
  /** Set if `stdio.stdin` is `'pipe'`. */
  readonly stdin: Writable | undefined
  /** Set if `stdio.stdout` is `'pipe'`, as it is by default. While nobody reads it, the command is held back. */
  readonly stdout: PassThrough | undefined
  /** Set if `stdio.stderr` is `'pipe'`, as it is by default. While nobody reads it, the command is held back. */
  readonly stderr: PassThrough | undefined
  /** The streams that are collected in memory. */
  readonly collected: {
    /** Set if `stdio.stdout` is a collector. */
    readonly stdout?: OutputReader
    /** Set if `stdio.stderr` is a collector. */
    readonly stderr?: OutputReader
  }
  /** The streams of `stdio.extra`, by descriptor. */
  readonly extra: Readonly<Record<number, Duplex | undefined>>
  /** The root has exited, and its output has ended or had `drainMs`. Rejects with `SURVIVORS` if the root outlasts KILL. */
  readonly done: Promise<Outcome>
  /** Whether `timeoutMs` or `idleTimeoutMs` began to end the tree. */
  readonly timedOut: boolean
  /** What the root used. It is set once the root has exited. */
  readonly usage: Usage | undefined
  /**
   * Sends TERM to the tree, waits `graceMs`, and then sends KILL until nothing is left. It returns at once.
   *
   * @throws Nothing. `waitForExit` reports a failure.
   * @example
   * handle.terminate()
   * await handle.waitForExit()
   */
  terminate(): void
  /**
   * Resolves with `true` once the whole tree is proven gone, or with `false` if `signal` aborts first.
   *
   * @throws `SURVIVORS`, `KEEPER_LOST` or `TRANSPORT_LOST` if there can be no proof.
   * @example
   * if (!(await handle.waitForExit(AbortSignal.timeout(5000)))) handle.terminate()
   */
  waitForExit(signal?: AbortSignal): Promise<boolean>
  /**
   * Sends one signal to the root, or to the whole tree. No KILL follows it.
   *
   * @throws A `TypeError` for an unknown signal. On Windows, `UNSUPPORTED` for one that it has nothing like.
   * @example
   * handle.kill('SIGHUP', { tree: true })
   */
  kill(
    signal: NodeJS.Signals,
    options?: {
      /** Signals every member. Default: `false`. */
      tree?: boolean | undefined
    },
  ): void
  /**
   * The tree's living members, parents first.
   *
   * @throws `KEEPER_LOST` or `TRANSPORT_LOST` if the tree can no longer be asked.
   * @example
   * for (const { pid, argv } of await handle.processes()) console.log(pid, argv.join(' '))
   */
  processes(): Promise<ProcessInfo[]>
  /**
   * Lets the tree outlive its runtime and the host, and ends its timeouts. A later `terminate()` takes that back.
   * If the tree is already being ended, this releases nothing, and waits until it is gone.
   *
   * @throws `KEEPER_LOST` or `TRANSPORT_LOST` if the tree can no longer be asked.
   * @example
   * await spawn({ argv: ['redis-server'], stdio: { stdout: { file: 'redis.log' }, stderr: 'stdout' } }).release()
   */
  release(): Promise<void>
  /**
   * Has the command keep the host alive until `done`, as it does by default.
   *
   * @throws Nothing.
   * @example
   * handle.ref()
   */
  ref(): void
  /**
   * Lets the host exit while the command runs. The tree is then terminated.
   *
   * @throws Nothing.
   * @example
   * handle.unref()
   */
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
