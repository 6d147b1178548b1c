// The hooks into the `child_process` of Bun and of Deno.
//
// Neither has a handle to swap, as Node has. So `ChildProcess.prototype.spawn` is replaced, along
// with the function behind the Sync forms. The runtime's own code still checks the arguments, and
// runs `exec`, `execFile` and `fork` on top of those two.

import type { ChildProcess } from 'node:child_process'
import type { Container } from '../container.ts'
import type { RuntimeOptions } from '../internals.ts'
import { warnUncontained } from '../warning.ts'
import { bun } from './bun.ts'
import { deno } from './deno.ts'
import type { HostRuntime } from './runtime.ts'

/** Bun or Deno, if this is one of them. Their sockets cannot be opened from a descriptor on Windows. */
export const hostRuntime: HostRuntime | undefined =
  process.platform === 'win32' ? undefined : (bun() ?? deno())

type Spawn = (this: ChildProcess, options: RuntimeOptions) => unknown

/** Returns false, and changes nothing, if the runtime does not have the shape that is known here. */
export function hookRuntime(
  runtime: HostRuntime,
  Class: typeof ChildProcess,
  containerFor: (child?: ChildProcess) => Container | undefined,
): boolean {
  const prototype = Class.prototype as ChildProcess & { spawn?: Spawn }
  const { spawn: original } = prototype
  if (typeof original !== 'function' || !runtime.hookSync(containerFor)) return false
  prototype.spawn = function spawn(options) {
    const container = containerFor(this)
    if (container?.spawnChild === undefined) return original.call(this, options)
    const cause = container.spawnChild(this, options)
    if (cause === undefined) return undefined
    // Bad options and programs that cannot run also come here, so that the error is the runtime's own.
    const result = original.call(this, options)
    if (this.pid !== undefined) warnUncontained(cause)
    return result
  }
  return true
}
