// Everything that holds state. It is bundled once, as CommonJS, and every entry imports it from
// there, so ESM and CommonJS share one instance. `thread.ts` extends that to other copies.

export { api } from './api.ts'
export * as async from './async.ts'
export { register, whyChildrenAreHidden } from './child-process/index.ts'
export { CommandHandle } from './command/handle.ts'
export { observers } from './command/observers.ts'
export { codedError, messageOf } from './errors.ts'
export { addon, linuxKeeper } from './native/load.ts'
export { installedVersion, requirePeer } from './peers.ts'
export { defaultRuntime } from './runtime.ts'
export { Session } from './session.ts'
export * as check from './spec/check.ts'
export { checkSpawn } from './spec/stdio.ts'
export { whenClosed } from './terminal.ts'
export { BUILD, firstCopy } from './thread.ts'
export * as timers from './timers.ts'
export { isWindows } from './windows.ts'
