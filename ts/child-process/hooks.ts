// The two hooks into Node's `child_process`. They are installed once in a thread, and every copy of
// this package uses the same pair, whatever its version.

import type { ChildProcess } from 'node:child_process'
import { subscribe } from 'node:diagnostics_channel'
import { sharedByAllVersions } from '../thread.ts'
import { isRecognised, syncBinding, type SyncOptions, type SyncResult } from './internals.ts'

/** One copy's way to contain a call. */
export interface Container {
  /** Called from the child's constructor. */
  containChild(child: ChildProcess): void
  /** Returns `undefined` to leave the call to Node. */
  runSync(options: SyncOptions): SyncResult | undefined
}

interface Hooks {
  /** It is `undefined` until the first attempt to install them. */
  installed?: boolean
  /** Contains the call to one of our own functions that is running now. */
  current?: Container | undefined
  /** Contains every other call, once `spawnkeep/register` has been loaded. */
  registered?: Container
  /** The function behind each of our wrappers, so that a later copy does not wrap a wrapper. */
  readonly originals: WeakMap<object, unknown>
}

export const hooks = sharedByAllVersions<Hooks>('child_process hooks', () => ({ originals: new WeakMap() }))

/** Installs the hooks on the first call. Returns false if this runtime's internals are not known. */
export function installHooks(Class: typeof ChildProcess): boolean {
  if (hooks.installed !== undefined) return hooks.installed
  const binding = isRecognised(Class) ? syncBinding() : undefined
  hooks.installed = binding !== undefined
  if (binding === undefined) return false
  // This channel fires in ChildProcess's constructor.
  subscribe('child_process', (message) => {
    const container = hooks.current ?? hooks.registered
    container?.containChild((message as { process: ChildProcess }).process)
  })
  const { spawn: original } = binding
  binding.spawn = (options) =>
    (hooks.current ?? hooks.registered)?.runSync(options) ?? original.call(binding, options)
  return true
}
