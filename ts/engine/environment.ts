// The host's environment, as the base for a local command.

import { types } from 'node:util'
import { isMainThread } from 'node:worker_threads'
import { addon } from '../native/load.ts'

const verdicts = new WeakMap<object, boolean>()
let cache: { entries: string; copy: NodeJS.ProcessEnv } | undefined

/**
 * NUL-ended entries; or nothing, if the addon can read the process's own environment in their
 * place. Enumerating `process.env` is the slowest step of a spawn on the event loop.
 */
export function hostEnvironment(): string | undefined {
  const { env } = process
  if (isProcessEnvironment(env)) return undefined
  let entries = ''
  for (const name of Object.keys(env)) {
    const value = env[name]
    if (value !== undefined) entries += `${name}=${value}\0`
  }
  return entries
}

/** A plain copy of `process.env` that is made anew only after a change, where changes can be seen. */
export function cachedEnvironment(): NodeJS.ProcessEnv | undefined {
  if (!isProcessEnvironment(process.env)) return undefined
  const entries = addon().environment()
  if (cache?.entries !== entries) cache = { entries, copy: Object.assign(Object.create(null), process.env) }
  return cache.copy
}

function isProcessEnvironment(env: object): boolean {
  if (!verdicts.has(env)) verdicts.set(env, probe(env))
  return verdicts.get(env) === true
}

/** False for a worker's copy, for Bun's, and for an object that a test has put in its place. */
function probe(env: object): boolean {
  if (!isMainThread || process.versions.bun !== undefined || types.isProxy(env)) return false
  // Node's own object alone refuses an accessor, with this code.
  try {
    Object.defineProperty(env, 'SPAWNKEEP_PROBE', { get: () => '', configurable: true })
    Reflect.deleteProperty(env, 'SPAWNKEEP_PROBE')
    return false
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ERR_INVALID_OBJECT_DEFINE_PROPERTY'
  }
}
