// The hooks into the `child_process` of Bun and Deno. Node never loads them.

export { hookRuntime, hostRuntime } from '../child-process/bun-deno/hooks.ts'
export { spawnContained } from '../child-process/bun-deno/spawn.ts'
