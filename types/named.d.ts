import type { Handle } from './handle.js'

/** A tree that has a name, and is alive or has ended within a day. */
export interface NamedTree {
  /** The `name` in its spec. */
  name: string
  /** Its command, up to 64 KiB of it. */
  argv: string[]
  /** The root's id. It is only for showing, since a stranger may have it by now. */
  pid: number
  /** In milliseconds since 1970. */
  startedAt: number
  /** False once the tree is gone, or its keeper is. */
  alive: boolean
}

/**
 * A named tree that any process may have started. It does not end with this process. If its keeper was
 * killed or its machine has restarted, `exited` and `waitForExit` reject with `KEEPER_LOST`.
 */
export interface AttachedTree extends Pick<
  Handle,
  | 'pid'
  | 'exited'
  | 'processes'
  | 'ports'
  | 'waitFor'
  | 'forward'
  | 'treeUsage'
  | 'kill'
  | 'terminate'
  | 'waitForExit'
> {
  /** Its command, up to 64 KiB of it. */
  readonly argv: string[]
  /** In milliseconds since 1970. */
  readonly startedAt: number
  /** The absolute paths of the files that its output goes to, on the runtime's machine. */
  readonly files: { stdout?: string; stderr?: string }
}
