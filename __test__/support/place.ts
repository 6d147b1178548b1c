// Where the conformance suite's commands run. `vitest.config.mjs` runs it once for each place.
//
// Each far side is this machine, so its system is the judge of what is alive.

import { createRuntime } from 'spawnkeep'
import { e2b, ssh, viaCommand } from 'spawnkeep/remote'
import { afterAll, beforeAll } from 'vitest'
import { scratch } from './index.ts'

const OPENERS = {
  local: () => ({}),
  sh: () => ({
    transport: () => viaCommand(['sh'], { env: { XDG_CACHE_HOME: process.env.SPAWNKEEP_TEST_ROOT } }),
  }),
  async ssh() {
    const { client, stop } = await (await import('./sshd.mjs')).startSshd(scratch())
    return { transport: () => ssh('127.0.0.1', client), stop }
  },
  async e2b() {
    const { sandboxAt, startE2b } = await import('./e2b-server.mjs')
    const { url, stop } = await startE2b(scratch())
    const sandbox = await sandboxAt(url)
    return { transport: () => e2b(sandbox), stop }
  },
}

/** Gives a test file a `runtime` in that place, and `create(options)` to make more. */
export function usePlace(name = process.env.SPAWNKEEP_TEST_PLACE ?? 'local') {
  let opened
  const create = (options) => createRuntime({ transport: opened.transport?.(), ...options })
  const place = { name, create, runtime: undefined }
  beforeAll(async () => {
    opened = await OPENERS[name]()
    place.runtime = create({})
  })
  afterAll(async () => {
    await place.runtime.dispose()
    await opened.stop?.()
  })
  return place
}
