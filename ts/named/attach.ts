// `attach` and `listNamed`: the way back to trees that any process of this user has named.

import type * as api from '../../index.js'
import type { CommandHandle as Handle } from '../command/handle.ts'
import { async, checkSpawn, CommandHandle, treeName } from '../core.ts'
import type { NamedTree } from '../native/wire.ts'
import type { Runtime } from '../runtime.ts'
import type { Session } from '../session.ts'

/** By the tree's id. However often a living tree is attached, its keeper has one connection for each runtime. */
const followed = new WeakMap<Session, Map<string, Handle>>()

export async function attach(runtime: Runtime, name: unknown): Promise<api.AttachedTree | undefined> {
  const [found] = await runtime.namedTrees(treeName(name, 'name'))
  if (found === undefined) return undefined
  const session = runtime.session()
  const handles = followed.get(session) ?? new Map<string, Handle>()
  followed.set(session, handles)
  let handle = handles.get(found.id)
  if (handle === undefined) {
    handles.set(found.id, (handle = follow(session, found)))
    handle.onClosed = () => void handles.delete(found.id)
  }
  return new AttachedTree(runtime, handle, found)
}

export async function listNamed(runtime: Runtime): Promise<api.NamedTree[]> {
  const trees = await runtime.namedTrees(undefined)
  return trees.map(({ name, argv, pid, startedAt, alive }) => ({ name, argv, pid, startedAt, alive }))
}

/** The handle is in no runtime's list, so nothing ends it with this process. */
function follow(session: Session, { name, id, argv, stdout, stderr }: NamedTree): Handle {
  const checked = checkSpawn({
    argv: ['attach'],
    inheritEnv: 'none',
    stdio: { stdout: 'ignore', stderr: 'ignore' },
  })
  checked.spec.attach = { name, id }
  const handle = new CommandHandle(session, { ...checked, shownArgv: argv })
  if (stdout || stderr) handle.files = { ...(stdout && { stdout }), ...(stderr && { stderr }) }
  handle.unref()
  return handle
}

class AttachedTree implements api.AttachedTree {
  readonly pid: number
  readonly argv: string[]
  readonly startedAt: number
  readonly files: api.AttachedTree['files']
  /** A runtime that is collected closes its session, so this keeps it. */
  readonly #runtime: Runtime
  readonly #handle: Handle
  #exited: Promise<api.Outcome> | undefined

  constructor(runtime: Runtime, handle: Handle, { pid, argv, startedAt, stdout, stderr }: NamedTree) {
    this.#runtime = runtime
    this.#handle = handle
    this.pid = pid
    this.argv = argv
    this.startedAt = startedAt
    this.files = { ...(stdout && { stdout: stdout.path }), ...(stderr && { stderr: stderr.path }) }
  }

  /** Attaching does not keep this process alive, but asking for the outcome does. */
  get exited(): Promise<api.Outcome> {
    this.#exited ??= this.#handle.session.await(this.#handle.exited)
    this.#exited.catch(async.noop)
    return this.#exited
  }

  processes(): Promise<api.ProcessInfo[]> {
    return this.#handle.processes()
  }

  ports(): Promise<api.Port[]> {
    return this.#handle.ports()
  }

  waitFor(ready: api.Readiness): Promise<api.Ready> {
    return this.#handle.waitFor(ready)
  }

  forward(port: number, options?: { localPort?: number | undefined }): Promise<api.Forward> {
    return this.#handle.forward(port, options)
  }

  treeUsage(): Promise<api.TreeUsage> {
    return this.#handle.treeUsage()
  }

  kill(signal: NodeJS.Signals, options?: { tree?: boolean | undefined }): void {
    this.#handle.kill(signal, options)
  }

  terminate(): void {
    this.#handle.terminate()
    // On a link, the request would not get far if this process ended now.
    if (this.#runtime.isRemote) this.waitForExit().catch(async.noop)
  }

  waitForExit(signal?: AbortSignal): Promise<boolean> {
    return this.#handle.waitForExit(signal)
  }
}
