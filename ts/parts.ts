// The large parts that the core loads only at their first use. The build makes each a file of its own.

export const bunDenoPart = once<typeof import('./entries/bun-deno.ts')>(() =>
  require('./entries/bun-deno.ts'),
)
export const confinementPart = once<typeof import('./entries/confinement.ts')>(() =>
  require('./entries/confinement.ts'),
)
export const forwardPart = once<typeof import('./entries/forward.ts')>(() => require('./entries/forward.ts'))
export const jobsPart = once<typeof import('./entries/jobs.ts')>(() => require('./entries/jobs.ts'))
export const namedPart = once<typeof import('./entries/named.ts')>(() => require('./entries/named.ts'))
export const shellSessionPart = once<typeof import('./entries/shell-session.ts')>(() =>
  require('./entries/shell-session.ts'),
)
export const waitPart = once<typeof import('./entries/wait.ts')>(() => require('./entries/wait.ts'))

/** A test runner can empty the cache of `require`, and a second copy of a part would not know the first one's objects. */
function once<Part>(load: () => Part): () => Part {
  let part: Part | undefined
  return () => (part ??= load())
}
