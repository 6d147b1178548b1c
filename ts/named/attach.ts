// `attach` and `listNamed`: the way back to trees that any process of this user has named.

import type * as api from '../../index.js'
import { Command } from '../command/command.ts'
import type { EngineClient } from '../engine/client.ts'
import type { Launcher } from '../handle/launcher.ts'
import { forwarding, waiting } from '../handle/reach.ts'
import type { NamedTree } from '../protocol/wire.ts'
import { treeName } from '../spec/stdio.ts'
import { noop } from '../support/async.ts'
import type { Target } from '../wait/target.ts'

/** By the tree's id. However often a living tree is attached, its keeper has one connection for each runtime. */
const followed = new WeakMap<EngineClient, Map<string, Follower>>()

export async function attach(runtime: Launcher, name: unknown): Promise<api.AttachedTree | undefined> {
  const query = { type: 'namedTrees', name: treeName(name, 'name') } as const
  const client = runtime.client()
  const [found] = (await client.query(query, 'namedTrees')).trees
  if (found === undefined) return undefined
  const handles = followed.get(client) ?? new Map<string, Follower>()
  followed.set(client, handles)
  let handle = handles.get(found.id)
  if (handle === undefined) {
    handles.set(found.id, (handle = new Follower(client, found)))
    handle.onClosed = () => void handles.delete(found.id)
  }
  return new AttachedTree(runtime, handle, found)
}

export async function listNamed(runtime: Launcher): Promise<api.NamedTree[]> {
  const { trees } = await runtime.client().query({ type: 'namedTrees' }, 'namedTrees')
  return trees.map(({ name, argv, pid, startedAt, alive }) => ({ name, argv, pid, startedAt, alive }))
}

/** It is in no runtime's list, so nothing ends its tree with this process. */
class Follower extends Command implements Target {
  readonly collected = {}
  readonly files: Target['files']

  constructor(client: EngineClient, { name, id, argv, stdout, stderr }: NamedTree) {
    super(client, argv)
    if (stdout || stderr) this.files = { ...(stdout && { stdout }), ...(stderr && { stderr }) }
    client.start(this.id, { attach: { name, id } })
    this.unref()
  }

  /** Attaching does not keep this process alive, but a forward does. */
  override get holdsForwards(): boolean {
    return true
  }
}

class AttachedTree implements api.AttachedTree {
  readonly pid: number
  readonly argv: string[]
  readonly startedAt: number
  readonly files: api.AttachedTree['files']
  /** A runtime that is collected closes its client, so this keeps it. */
  readonly #runtime: Launcher
  readonly #handle: Follower
  #exited: Promise<api.Outcome> | undefined

  constructor(runtime: Launcher, handle: Follower, { pid, argv, startedAt, stdout, stderr }: NamedTree) {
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
    return waiting().waitFor(this.#handle, ready)
  }

  async forward(port: number, options?: { localPort?: number | undefined }): Promise<api.Forward> {
    return await forwarding().forward(this.#handle, port, options)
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
