// Node's `child_process` functions, wrapped so that what they start is contained.

import node from 'node:child_process'
import { types } from 'node:util'
import { cachedEnvironment } from '../engine/environment.ts'
import { messageOf } from '../protocol/errors.ts'
import { defaultRuntime } from '../runtime/runtime.ts'
import * as check from '../spec/check.ts'
import { defaultGraceMs } from '../spec/command.ts'
import { lazy } from '../support/lazy.ts'
import type { Call } from './child.ts'
import type { Container } from './container.ts'
import { contain, extendUncontained } from './extend.ts'
import { during, hooks, installNodeHooks } from './hooks.ts'
import { areSpawnOptions, type RuntimeOptions, type SyncOptions, type SyncResult } from './internals.ts'
import { isNode } from './recognise.ts'
import { NAMES, registerLazily, standIn, type Callable, type Containment } from './register.ts'
import { Restrictions } from './restrictions.ts'
import * as syncForms from './sync-forms.ts'
import { spawnSync as runSync } from './sync.ts'
import { CAUSES, warnUncontained } from './warning.ts'

// Node never loads these.
const bunDenoHooks = lazy<typeof import('./bun-deno/hooks.ts')>(() => require('./bun-deno/hooks.ts'))
const bunDenoSpawn = lazy<typeof import('./bun-deno/spawn.ts')>(() => require('./bun-deno/spawn.ts'))

type Name = (typeof NAMES)[number]

/** A call that has not come through a wrapper, so that its options are not known. */
const PLAIN_CALL: Call = {
  get graceMs() {
    return defaultGraceMs()
  },
}
const NodeChildProcess = node.ChildProcess

const UNKNOWN_RUNTIME = "this runtime's child_process is not one that spawnkeep knows"

/** Installs the hooks on the first call. Returns false if this runtime's internals are not known. */
function installHooks(): boolean {
  if (isNode) return installNodeHooks(NodeChildProcess)
  const { hostRuntime, hookRuntime } = bunDenoHooks()
  const containerFor = (child?: node.ChildProcess): Container | undefined =>
    (child && hooks.madeByHand?.get(child)) ?? hooks.current ?? hooks.registered
  return (hooks.installed ??=
    hostRuntime !== undefined && hookRuntime(hostRuntime, NodeChildProcess, containerFor))
}

class CallContainer implements Container {
  /** On Bun and Deno, whether the runtime's code has reached one of the hooks. */
  wasAsked = false
  readonly #call: Call

  constructor(call: Call) {
    this.#call = call
  }

  get restrictions(): Restrictions | undefined {
    return this.#call.restrictions
  }

  containChild(child: node.ChildProcess): void {
    if (canContain()) contain(child, this.#call)
  }

  spawnChild(child: node.ChildProcess, options: RuntimeOptions): string | undefined {
    this.wasAsked = true
    // Unlike Node, these runtimes hand all of the caller's options down.
    const call = this.#call === PLAIN_CALL ? readCall([undefined, options], false) : this.#call
    const [{ hostRuntime }, { spawnContained }] = [bunDenoHooks(), bunDenoSpawn()]
    const cause =
      hostRuntime && canContain() ? spawnContained(hostRuntime, child, options, call) : CAUSES.denied
    if (cause !== undefined) call.restrictions?.refuse(cause)
    return cause
  }

  runSync(options: SyncOptions): SyncResult | undefined {
    this.wasAsked = true
    if (!canContain()) return undefined
    if (areSpawnOptions(options)) return runSync(options, this.#call)
    this.restrictions?.refuse(UNKNOWN_RUNTIME)
    warnUncontained('this version of Node spawns in a way that spawnkeep does not know')
    return undefined
  }
}

function canContain(): boolean {
  try {
    defaultRuntime.client()
    return true
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    if (code === 'UNSUPPORTED') warnUncontained(messageOf(error))
    // Node reports a denied permission itself. Any other error is thrown again when the child spawns.
    return code !== 'UNSUPPORTED' && code !== 'ERR_ACCESS_DENIED'
  }
}

/** Contains whatever `work` starts through `child_process`, or else warns that it cannot. */
function contained<T>(container: Container, work: () => T): T {
  if (!installHooks()) warnUncontained(UNKNOWN_RUNTIME)
  return during(container, work)
}

/** Like `contained`, but throws the real cause if `restrictions` cannot be enforced. */
function restricted<T>(restrictions: Restrictions | undefined, container: Container, work: () => T): T {
  if (restrictions === undefined) return contained(container, work)
  const obstacle = whyUncontained()
  if (obstacle !== undefined) restrictions.refuse(obstacle)
  try {
    const result = contained(container, work)
    if (restrictions.failure === undefined) return result
  } catch (error) {
    if (restrictions.failure === undefined) throw error
  }
  throw restrictions.failure
}

/** Why no child can be contained here, if that is so. */
export function whyUncontained(): string | undefined {
  if (!installHooks()) return UNKNOWN_RUNTIME
  try {
    defaultRuntime.client()
    return undefined
  } catch (error) {
    return messageOf(error)
  }
}

function readCall(args: unknown[], buffered: boolean): Call {
  const isOptions = (value: unknown, index: number): boolean =>
    index > 0 && typeof value === 'object' && value !== null && !Array.isArray(value)
  // Own properties only, as Node reads them.
  const options: Record<string, unknown> = Object.assign(Object.create(null), args.find(isOptions))
  const { graceMs, timeout, signal, killSignal } = options as Partial<Call>
  return {
    restrictions: Restrictions.read(options),
    graceMs: check.optional(check.delay, graceMs, 'options.graceMs') ?? defaultGraceMs(),
    timeout,
    signal,
    killSignal,
    buffered,
  }
}

interface Wrapping {
  /** Whether the function has `maxBuffer`, and is asynchronous. */
  buffered?: boolean
  prepare?: (args: unknown[]) => unknown[]
  /** Runs in the function's place where the Sync forms have no hook. */
  syncForm?: syncForms.SyncForm
}

const WRAPPINGS: Record<Name, Wrapping> = {
  spawn: { prepare: withCachedEnvironment },
  exec: { buffered: true },
  execFile: { buffered: true },
  fork: {},
  spawnSync: { syncForm: syncForms.spawnSync },
  execSync: { syncForm: syncForms.execSync },
  execFileSync: { syncForm: syncForms.execFileSync },
}

function callContained(name: Name, original: Callable, self: unknown, args: unknown[]): unknown {
  const { buffered = false, prepare, syncForm } = WRAPPINGS[name]
  const call = readCall(args, buffered)
  const container = new CallContainer(call)
  const result = restricted(call.restrictions, container, () => {
    const callOriginal = (): unknown => Reflect.apply(original, self, prepare?.(args) ?? args)
    if (!syncForm || !hooks.lacksSyncHook) return callOriginal()
    const finish = syncForm(container, args)
    if (finish) return finish()
    call.restrictions?.refuse(CAUSES.options)
    // Node throws for bad arguments and for a missing permission, and only a call that ran is warned of.
    const own = callOriginal()
    warnUncontained(CAUSES.options)
    return own
  })
  const child = types.isPromise(result) ? (result as { child?: unknown }).child : result
  if (child instanceof NodeChildProcess) extendUncontained(child, call)
  if (!isNode && !container.wasAsked) {
    // The runtime has gone round the hooks, which shows only now.
    if (call.restrictions && child instanceof NodeChildProcess) child.kill('SIGKILL')
    call.restrictions?.refuse(UNKNOWN_RUNTIME)
    warnUncontained(UNKNOWN_RUNTIME)
  }
  return result
}

/** Saves Node's `spawn` its slow walk of `process.env`. Arguments of any other shape are left for it to judge. */
function withCachedEnvironment(args: unknown[]): unknown[] {
  const [file, argv, options = {}] = args as [unknown, unknown, node.SpawnOptions | undefined]
  const isPlain = Array.isArray(argv) && options?.constructor === Object && !options.env
  // Under the permission model, Node adds its flags to the object that it is given.
  const isSafe = hooks.installed && defaultRuntime.isOpen && !('permission' in process)
  const env = isPlain && isSafe ? cachedEnvironment() : undefined
  return env ? [file, argv, { ...options, env }] : args
}

export const functions = Object.fromEntries(
  NAMES.map((name) => {
    const wrap = (original: Callable): Callable =>
      function (this: unknown, ...args: unknown[]) {
        return callContained(name, original, this, args)
      }
    return [name, standIn(node[name], wrap)]
  }),
) as Pick<typeof node, Name>

/** Node's class, for `instanceof` and its prototype; but one that is made by hand is contained too. */
export const ChildProcess: typeof NodeChildProcess = new Proxy(NodeChildProcess, {
  construct(target, args, derived) {
    const container = new CallContainer(PLAIN_CALL)
    const child = contained(container, () => Reflect.construct(target, args, derived))
    if (!isNode) (hooks.madeByHand ??= new WeakMap()).set(child, container)
    return child
  },
})

export const containment: Containment = { plainContainer: new CallContainer(PLAIN_CALL), call: callContained }

let registered = false

/** Does what `spawnkeep/register` does, with nothing left to load. */
export function register(): void {
  if (registered) return
  registered = true
  installHooks()
  registerLazily(() => containment)
}
