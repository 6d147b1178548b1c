// Far sides on this machine, behind links that are made slow.

import { createRuntime } from 'spawnkeep'
import { viaCommand } from 'spawnkeep/remote'
import { here } from './measure.mjs'

export const ROUND_TRIP_MS = 50

/** @type {(scratch: string, script: string, ...args: string[]) => import('spawnkeep').Runtime} */
export const runtimeBehind = (scratch, script, ...args) =>
  createRuntime({
    transport: viaCommand([process.execPath, here(script), ...args], { env: { XDG_CACHE_HOME: scratch } }),
  })

/**
 * Each direction is delayed by `ms`. The count of bytes that have crossed goes to `bytes-NAME` in `scratch`.
 *
 * @type {(scratch: string, name: string, ms?: number) => import('spawnkeep').Runtime}
 */
export const delayedRuntime = (scratch, name, ms = ROUND_TRIP_MS / 2) =>
  runtimeBehind(scratch, 'slow-link.mjs', String(ms), `${scratch}/bytes-${name}`)
