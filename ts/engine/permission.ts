// The permission models of Node and Deno. The addon must not become a way around them.

import { codedError } from '../protocol/errors.ts'

interface NodePermission {
  has(scope: string): boolean
}

interface DenoPermissions {
  querySync(descriptor: { name: string }): { state: string; partial?: boolean }
}

/** Throws `ERR_ACCESS_DENIED` unless the host may start any program. */
export function checkPermissionToSpawn(): void {
  const node = (process as { permission?: NodePermission }).permission
  const deno = (globalThis as { Deno?: { permissions?: DenoPermissions } }).Deno?.permissions
  if (node?.has('child') === false)
    throw codedError('ERR_ACCESS_DENIED', 'starting a process needs --allow-child-process')
  const run = deno?.querySync({ name: 'run' })
  if (run && (run.state !== 'granted' || run.partial))
    throw codedError('ERR_ACCESS_DENIED', 'starting a process needs --allow-run, for every program')
}
