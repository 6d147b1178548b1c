let warned = false

/** Says, once, that the `child_process` functions have fallen back to the runtime's own. */
export function warnUncontained(cause: string): void {
  if (warned) return
  warned = true
  process.emitWarning(
    `child_process calls are not contained here, so what they start can outlive kill(), timeouts and the host: ${cause}`,
    { type: 'SpawnkeepWarning', code: 'SPAWNKEEP_UNCONTAINED' },
  )
}
