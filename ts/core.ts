// Everything that holds state. It is bundled once, as CommonJS, and every entry imports it from
// there, so ESM and CommonJS share one instance.

export { api } from './api.ts'
export * as async from './async.ts'
export { register } from './child-process/index.ts'
export { observers } from './command/command.ts'
export { CommandHandle } from './command/handle.ts'
export { codedError, messageOf } from './errors.ts'
export { addon, linuxKeeper } from './native/load.ts'
export { defaultRuntime } from './runtime.ts'
export { Session } from './session.ts'
export * as check from './spec/check.ts'
export { checkSpawn } from './spec/stdio.ts'
export { whenClosed } from './terminal.ts'
