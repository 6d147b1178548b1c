// `attach` and `listNamed`: the way back to trees that any process of this user has named.

import type * as api from '../../index.js'
import type { EngineClient } from '../engine/client.ts'
import { CommandHandle } from '../handle/handle.ts'
import type { Launcher } from '../handle/launcher.ts'
import type { NamedTree } from '../protocol/wire.ts'
import { checkSpawn, treeName } from '../spec/stdio.ts'
import { noop } from '../support/async.ts'

/** By the tree's id. However often a living tree is attached, its keeper has one connection for each runtime. */
const followed = new WeakMap<EngineClient, Map<string, CommandHandle>>()

export async function attach(runtime: Launcher, name: unknown): Promise<api.AttachedTree | undefined> {
  const query = { type: 'namedTrees', name: treeName(name, 'name') } as const
  const client = runtime.client()
  const [found] = (await client.query(query, 'namedTrees')).trees
  if (found === undefined) return undefined
  const handles = followed.get(client) ?? new Map<string, CommandHandle>()
  followed.set(client, handles)
  let handle = handles.get(found.id)
  if (handle === undefined) {
    handles.set(found.id, (handle = follow(client, found)))
    handle.onClosed = () => void handles.delete(found.id)
  }
  return new AttachedTree(runtime, handle, found)
}

export async function listNamed(runtime: Launcher): Promise<api.NamedTree[]> {
  const { trees } = await runtime.client().query({ type: 'namedTrees' }, 'namedTrees')
  return trees.map(({ name, argv, pid, startedAt, alive }) => ({ name, argv, pid, startedAt, alive }))
}

/** The handle is in no runtime's list, so nothing ends it with this process. */
function follow(client: EngineClient, { name, id, argv, stdout, stderr }: NamedTree): CommandHandle {
  const checked = checkSpawn({
    argv: ['attach'],
    inheritEnv: 'none',
    stdio: { stdout: 'ignore', stderr: 'ignore' },
  })
  checked.spec.attach = { name, id }
  const handle = new CommandHandle(client, { ...checked, shownArgv: argv })
  if (stdout || stderr) handle.files = { ...(stdout && { stdout }), ...(stderr && { stderr }) }
  handle.unref()
  return handle
}

class AttachedTree implements api.AttachedTree {
  readonly pid: number
  readonly argv: string[]
  readonly startedAt: number
  readonly files: api.AttachedTree['files']
  /** A runtime that is collected closes its client, so this keeps it. */
  readonly #runtime: Launcher
  readonly #handle: CommandHandle
  #exited: Promise<api.Outcome> | undefined

  constructor(runtime: Launcher, handle: CommandHandle, { pid, argv, startedAt, stdout, stderr }: NamedTree) {
    this.#runtime = runtime
    this.#handle = handle
    this.pid = pid
    this.argv = argv
    this.startedAt = startedAt
    this.files = { ...(stdout && { stdout: stdout.path }), ...(stderr && { stderr: stderr.path }) }
  }

  /** Attaching does not keep this process alive, but asking for the outcome does. */
  get exited(): Promise<api.Outcome> {
    this.#exited ??= this.#handle.client.await(this.#handle.exited)
    this.#exited.catch(noop)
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
    if (this.#runtime.isRemote) this.waitForExit().catch(noop)
  }

  waitForExit(signal?: AbortSignal): Promise<boolean> {
    return this.#handle.waitForExit(signal)
  }
}
