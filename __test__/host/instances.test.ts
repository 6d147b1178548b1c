// Copies of the package in one thread, and runtimes that are dropped without `dispose()`.

import { expect, test } from 'vitest'
import { inHost, nodes, repository, scratch } from '../support/index.ts'
import { copyPackage } from '../support/runners.ts'

const loadCopy = (options) =>
  `const load = (await import('node:module')).createRequire('${copyPackage(`${scratch()}/copy`, options)}/')`

test('an identical copy is the same instance', async () => {
  const result = await inHost(
    `${loadCopy()}
    const copy = load('spawnkeep')
    const runtime = sk.createRuntime({ transport: load('spawnkeep/remote').viaCommand(['sh']) })
    copy.createJobs({ runtime })
    console.log(JSON.stringify([copy.run === sk.run, (await runtime.run({ argv: ['true'] })).exitCode]))`,
    { env: { XDG_CACHE_HOME: scratch() } },
  )
  expect(result).toEqual([true, 0])
})

test('another version shares the hooks, and its transports are refused', async () => {
  const result = await inHost(`${loadCopy({ anotherVersion: true })}
    import 'spawnkeep/register'
    import { subscribe } from 'node:diagnostics_channel'
    let starts = 0
    subscribe('spawnkeep:start', () => starts++)
    load('spawnkeep/register')
    const copy = load('spawnkeep')
    for (const { exec, execSync } of [sk, copy, load('node:child_process')]) execSync('true'), await exec('true').done
    const { message } = await Promise.resolve()
      .then(() => sk.createRuntime({ transport: load('spawnkeep/remote').viaCommand(['sh']) }))
      .catch((error) => error)
    console.log(JSON.stringify([copy.run === sk.run, starts, message]))`)
  expect(result).toEqual([false, 6, expect.stringContaining('another version')])
})

test.for(nodes)(
  'a dropped runtime is freed once it is idle, unless it has spill files: $name',
  async ({ path }) => {
    const result = await inHost(
      `
    import { existsSync } from 'node:fs'
    import { setTimeout as sleep } from 'node:timers/promises'
    import { viaCommand } from 'spawnkeep/remote'
    import { isAlive, stat } from '${repository}__test__/support/proc.mjs'

    const argv = ['sh', '-c', 'grep PPid /proc/$PPID/status']
    const nurseryOf = async (runtime) => Number(/\\d+/.exec((await runtime.run({ argv })).stdout))
    async function collectUntilGone(...pids) {
      for (let pass = 0; pass < 1000 && pids.some(isAlive); pass++) await sleep(10).then(() => gc())
      return !pids.some(isAlive)
    }

    const { spillPath } = (await sk.createRuntime().run({ argv: ['seq', '99'], maxBytes: 9, spill: { maxBytes: 999 } })).output.stdout
    const busy = await sk.createRuntime().spawn({ argv: ['sleep', '40'] }).started
    const busyNursery = stat(stat(busy).ppid).ppid
    const { run } = sk.createRuntime()
    await run({ argv })

    const idle = [await nurseryOf(sk.createRuntime()), await nurseryOf(sk.createRuntime({ transport: viaCommand(['sh']) }))]
    const result = { idleAreGone: idle.every((pid) => pid > 1) && (await collectUntilGone(...idle)), busyLives: isAlive(busy) }
    process.kill(busy)
    result.busyIsGoneLater = await collectUntilGone(busyNursery)
    console.log(JSON.stringify({ ...result, spillLives: existsSync(spillPath), detached: (await run({ argv })).exitCode }))`,
      { path, flags: ['--expose-gc'], env: { XDG_CACHE_HOME: scratch() } },
    )
    expect(result).toEqual({
      idleAreGone: true,
      busyLives: true,
      busyIsGoneLater: true,
      spillLives: true,
      detached: 0,
    })
  },
)
