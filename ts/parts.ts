// The large parts that the core loads only at their first use. The build makes each a file of its own.

export function confinementPart(): typeof import('./entries/confinement.ts') {
  return require('./entries/confinement.ts')
}

export function forwardPart(): typeof import('./entries/forward.ts') {
  return require('./entries/forward.ts')
}
