// Runs what a Mac would run, which is the portable suite on the `process-group` tier, on the last build.

/** @param {import('./shared/bench.mjs').Bench} bench */
export function test(bench) {
  const env = { ...process.env, SPAWNKEEP_CONTAINMENT: 'process-group' }
  if (bench.wants('vitest')) bench.tally.vitest([process.execPath], bench.filter, { env })
}
