// Node's `child_process` functions, wrapped so that what they start is contained.

import node from 'node:child_process'
import { subscribe } from 'node:diagnostics_channel'
import { syncBuiltinESMExports } from 'node:module'
import { promisify } from 'node:util'
import { cachedEnvironment } from '../command/environment.ts'
import { messageOf } from '../errors.ts'
import { defaultRuntime } from '../runtime.ts'
import * as check from '../spec/check.ts'
import { DEFAULT_GRACE_MS } from '../spec/command.ts'
import { contain, extendUncontained } from './extend.ts'
import { areSpawnOptions, isRecognised, syncBinding } from './internals.ts'
import type { Call } from './process-handle.ts'
import { spawnSync as runSync } from './sync.ts'
import { warnUncontained } from './warning.ts'

type Callable = (...args: never[]) => unknown

const PLAIN_CALL: Call = { graceMs: DEFAULT_GRACE_MS }
const NodeChildProcess = node.ChildProcess

/** The wrapped call that is running now. The hooks leave any other alone, unless `registered`. */
let current: Call | undefined
let registered = false
let hooks: 'installed' | { obstacle: string } | undefined

/** Hooks into Node, unless it is not one whose internals are known. */
function install(): void {
  if (hooks !== undefined) return
  hooks = { obstacle: "this runtime's child_process is not one that spawnkeep knows" }
  const binding = isRecognised(NodeChildProcess) ? syncBinding() : undefined
  if (binding === undefined) return
  hooks = 'installed'
  // This channel fires in ChildProcess's constructor.
  subscribe('child_process', (message) => {
    const call = callToContain()
    if (call) contain((message as { process: node.ChildProcess }).process, call)
  })
  const { spawn: original } = binding
  binding.spawn = (options) => {
    const call = callToContain()
    if (call && areSpawnOptions(options)) return runSync(options, call.graceMs)
    if (call) warnUncontained('this version of Node spawns in a way that spawnkeep does not know')
    return original.call(binding, options)
  }
}

function callToContain(): Call | undefined {
  const call = current ?? (registered ? PLAIN_CALL : undefined)
  try {
    if (call) defaultRuntime.session()
    return call
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    if (code === 'UNSUPPORTED') warnUncontained(messageOf(error))
    // Node reports a denied permission itself. Any other error is the spawn's, and comes again there.
    return code === 'UNSUPPORTED' || code === 'ERR_ACCESS_DENIED' ? undefined : call
  }
}

function during<T>(call: Call, work: () => T): T {
  const outer = current
  current = undefined
  install()
  if (typeof hooks === 'object') warnUncontained(hooks.obstacle)
  current = call
  try {
    return work()
  } finally {
    current = outer
  }
}

function readCall(args: unknown[], buffered: boolean): Call {
  const isOptions = (value: unknown, index: number): boolean =>
    index > 0 && typeof value === 'object' && value !== null && !Array.isArray(value)
  // Own properties only, as Node reads them.
  const { graceMs, timeout, signal, killSignal } = Object.assign(
    Object.create(null),
    args.find(isOptions),
  ) as Partial<Call>
  return {
    graceMs: check.optional(check.delay, graceMs, 'options.graceMs') ?? DEFAULT_GRACE_MS,
    timeout,
    signal,
    killSignal,
    buffered,
  }
}

function wrap<F extends Callable>(original: F, buffered = false, prepare = (args: unknown[]) => args): F {
  const wrapped = function (this: unknown, ...args: never[]): unknown {
    const call = readCall(args, buffered)
    const result = during(call, () => Reflect.apply(original, this, prepare(args)))
    const child = result instanceof Promise ? (result as { child?: unknown }).child : result
    if (child instanceof NodeChildProcess) extendUncontained(child, call)
    return result
  }
  Object.defineProperties(wrapped, { name: { value: original.name }, length: { value: original.length } })
  const custom = (original as { [promisify.custom]?: Callable })[promisify.custom]
  if (custom && custom !== original)
    Object.defineProperty(wrapped, promisify.custom, { value: wrap(custom, buffered) })
  return wrapped as F
}

/** Spares Node's `spawn` its slow walk of `process.env`. Arguments of any other shape are left for it to judge. */
function withCachedEnvironment(args: unknown[]): unknown[] {
  const [file, argv, options = {}] = args as [unknown, unknown, node.SpawnOptions | undefined]
  const isPlain = Array.isArray(argv) && options?.constructor === Object && !options.env
  // Under the permission model, Node adds its flags to the object that it is given.
  const isSafe = hooks === 'installed' && defaultRuntime.isOpen && !('permission' in process)
  const env = isPlain && isSafe ? cachedEnvironment() : undefined
  return env ? [file, argv, { ...options, env }] : args
}

export const functions = {
  spawn: wrap(node.spawn, false, withCachedEnvironment),
  exec: wrap(node.exec, true),
  execFile: wrap(node.execFile, true),
  fork: wrap(node.fork),
  spawnSync: wrap(node.spawnSync),
  execSync: wrap(node.execSync),
  execFileSync: wrap(node.execFileSync),
}

/** Node's class, for `instanceof` and its prototype; but one that is made by hand is contained too. */
export const ChildProcess: typeof NodeChildProcess = new Proxy(NodeChildProcess, {
  construct: (target, args, derived) => during(PLAIN_CALL, () => Reflect.construct(target, args, derived)),
})

/** Contains `node:child_process` itself, for all code in this thread. */
export function register(): void {
  if (registered) return
  install()
  registered = true
  // The hooks alone would contain everything. The wrappers add `graceMs` and the limits' escalation.
  Object.assign(node, functions)
  syncBuiltinESMExports()
}
