// State that exists once in a thread, however often this package is loaded.
//
// A project can hold several copies of the package, and Jest and Vitest's vm pools load it again in a
// new vm context for each test file. Each context keeps its own code, so that errors and results are
// instances of that context's classes, and so that its own `process.env` is the one that counts.

import { runInThisContext } from 'node:vm'

/** A hash of this bundle and its version, which the build fills in. */
export const BUILD = 'BUILD_HASH_PLACEHOLDER'

/** The global object of the thread's main context, even when this code runs in another. */
export const mainGlobal = runInThisContext('globalThis') as typeof globalThis

const KEY = Symbol.for('spawnkeep')
if (!Object.hasOwn(mainGlobal, KEY)) Object.defineProperty(mainGlobal, KEY, { value: new mainGlobal.Map() })
const values = Reflect.get(mainGlobal, KEY) as Map<string, unknown>

/** A value that every version of the package shares. Its type may gain optional members, but must not otherwise change. */
export function sharedByAllVersions<T>(name: string, make: () => T): T {
  if (!values.has(name)) values.set(name, make())
  return values.get(name) as T
}

/** A value that only identical copies share, so its type is free to change. */
export function sharedByThisBuild<T>(name: string, make: () => T): T {
  return sharedByAllVersions(`${name} ${BUILD}`, make)
}

/** The exports of the first identical copy that was loaded in this vm context. The core bundle ends by calling this. */
export function firstCopy(exports: object): object {
  const copies = sharedByThisBuild('copies', () => new WeakMap<object, object>())
  // Each context has an `Object` of its own.
  if (!copies.has(Object)) copies.set(Object, exports)
  return copies.get(Object) ?? exports
}
