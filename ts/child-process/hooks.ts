// The two hooks into Node's `child_process`. They are installed once in a thread, and every copy of
// this package uses the same pair, whatever its version.

import type { ChildProcess } from 'node:child_process'
import { subscribe } from 'node:diagnostics_channel'
import { sharedByAllVersions } from '../support/thread.ts'
import type { Container } from './container.ts'
import { isRecognised, syncBinding } from './recognise.ts'

interface Hooks {
  /** It is `undefined` until the first attempt to install them. */
  installed?: boolean
  /** Whether Node's permission model has kept the Sync forms from being hooked. */
  lacksSyncHook?: boolean
  /** Contains the call to one of our own functions that is running now. */
  current?: Container | undefined
  /** Contains every other call, once `spawnkeep/register` has been loaded. */
  registered?: Container
  /** On Bun and Deno, the containers of children that were made by hand, and spawn later. */
  madeByHand?: WeakMap<ChildProcess, Container>
  /** The function behind each of our wrappers, so that a later copy does not wrap a wrapper. */
  readonly originals: WeakMap<object, unknown>
}

export const hooks = sharedByAllVersions<Hooks>('child_process hooks', () => ({ originals: new WeakMap() }))

/** Lets `container` contain whatever `work` starts through `child_process`. */
export function during<T>(container: Container, work: () => T): T {
  const outer = hooks.current
  hooks.current = container
  try {
    return work()
  } finally {
    hooks.current = outer
  }
}

/** The runtime's own function, even if `given` is another copy's wrapper of it. */
export function originalOf<F extends object>(given: F): F {
  return (hooks.originals.get(given) ?? given) as F
}

/** Installs the hooks on the first call. Returns false if this runtime's internals are not known. */
export function installNodeHooks(Class: typeof ChildProcess): boolean {
  if (hooks.installed !== undefined) return hooks.installed
  if (!isRecognised(Class)) return (hooks.installed = false)
  const binding = syncBinding()
  hooks.lacksSyncHook = binding === undefined && 'permission' in process
  hooks.installed = binding !== undefined || hooks.lacksSyncHook
  if (!hooks.installed) return false
  // This channel fires in ChildProcess's constructor.
  subscribe('child_process', (message) => {
    const container = hooks.current ?? hooks.registered
    container?.containChild((message as { process: ChildProcess }).process)
  })
  if (binding === undefined) return true
  const { spawn: original } = binding
  binding.spawn = (options) =>
    (hooks.current ?? hooks.registered)?.runSync(options) ?? original.call(binding, options)
  return true
}
