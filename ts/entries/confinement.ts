// What the core loads for `workspacePolicy` and `createConfinement`.

export { workspacePolicy } from '../confinement/policy.ts'
export { createConfinement } from '../confinement/shared.ts'
