// What the core loads for a tree's `forward`.

export { forward } from '../forward/forward.ts'
