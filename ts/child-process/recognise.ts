// Finds the two private parts of Node that the hooks replace. This is all that `spawnkeep/register`
// needs to know of them before the first child.

import type { ChildProcess } from 'node:child_process'
import type { ProcessHandle, SyncOptions, SyncResult } from './internals.ts'

interface SyncBinding {
  spawn(options: SyncOptions): SyncResult
}

export const isNode = process.versions.bun === undefined && process.versions.deno === undefined

/** Whether Node's ChildProcess has the shape that is known here. */
export function isRecognised(Class: typeof ChildProcess): boolean {
  if (!isNode) return false
  const handle = (new Class() as { _handle?: Partial<ProcessHandle> })._handle
  return (
    typeof handle?.spawn === 'function' &&
    typeof handle.onexit === 'function' &&
    typeof handle.kill === 'function'
  )
}

/** The object whose `spawn` the Sync forms call. */
export function syncBinding(): SyncBinding | undefined {
  // Under --pending-deprecation, `process.binding` would warn about code that the user did not write.
  const { noDeprecation } = process
  Reflect.set(process, 'noDeprecation', true)
  try {
    const binding = (process as unknown as { binding(name: string): SyncBinding }).binding('spawn_sync')
    return typeof binding.spawn === 'function' ? binding : undefined
  } catch {
    return undefined
  } finally {
    Reflect.set(process, 'noDeprecation', noDeprecation)
  }
}
