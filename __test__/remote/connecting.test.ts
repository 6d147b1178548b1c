// A runtime that is disposed of while its transport is still connecting.

import { existsSync } from 'node:fs'
import { viaCommand } from 'spawnkeep/remote'
import { expect, test } from 'vitest'
import { bash, eventually, failureOf, livingIn, ownRuntime, scratch, sleepersIn } from '../support/index.ts'

const over = (script, dir) =>
  ownRuntime({
    transport: viaCommand(bash(`cd "$1"; ${script}`, dir), {
      leaseMs: 600_000,
      env: { XDG_CACHE_HOME: dir },
    }),
  })

test.for(['', "trap '' TERM;"])('dispose ends the client without waiting for the lease: %s', async (trap) => {
  const dir = scratch()
  const runtime = over(`${trap} sleep 50; exec sh`, dir)
  const query = failureOf(runtime.capabilities())
  await sleepersIn(dir, 1)
  await runtime.dispose()
  expect([livingIn(dir), (await query).code]).toEqual([[], 'DISPOSED'])
})

test('a command that was waiting for the link never runs', async () => {
  const dir = scratch()
  const runtime = over('sleep 50; exec sh', dir)
  const handle = runtime.spawn({ argv: ['touch', 'ran'], cwd: dir })
  await sleepersIn(dir, 1)
  await runtime.dispose()
  expect([await handle.done, livingIn(dir), existsSync(`${dir}/ran`)]).toEqual([
    { exitCode: null, signal: 'SIGTERM' },
    [],
    false,
  ])
})

test('a released command still starts', async () => {
  const dir = scratch()
  const runtime = over('sleep .2; exec sh', dir)
  const release = runtime.spawn({ argv: ['touch', 'ran'], cwd: dir }).release()
  await Promise.all([runtime.dispose(), release])
  await eventually(() => expect(existsSync(`${dir}/ran`)).toBe(true))
})
