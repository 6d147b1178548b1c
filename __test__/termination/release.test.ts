// `terminate()` takes back an earlier `release()`.

import { once } from 'node:events'
import { viaCommand } from 'spawnkeep/remote'
import { describe, expect, test } from 'vitest'
import { bash, emptied, livingIn, ownRuntime, reapAfterTest, scratch, startHost } from '../support/index.ts'

const argv = bash("trap '' TERM; echo up; sleep 40")

describe.for([
  ['local', () => ({})],
  ['remote', () => ({ transport: viaCommand(['sh'], { env: { XDG_CACHE_HOME: scratch() } }) })],
])('on a %s runtime, a released tree that is terminated', ([, options]) => {
  async function start(more = {}) {
    const [runtime, cwd] = [ownRuntime(options()), scratch()]
    reapAfterTest(cwd)
    const handle = runtime.spawn({ argv, cwd, graceMs: 200, ...more })
    await once(handle.stdout, 'data')
    return { runtime, cwd, handle }
  }

  test.for(['after', 'before'])('%s the release is confirmed is awaited by dispose', async (when) => {
    const { runtime, cwd, handle } = await start()
    const release = handle.release()
    if (when === 'after') await release
    handle.terminate()
    await release
    expect(runtime.list()).toEqual([handle])
    await runtime.dispose()
    expect([livingIn(cwd), await handle.waitForExit()]).toEqual([[], true])
  })

  test('during the disposal is awaited too', async () => {
    const { runtime, cwd, handle } = await start({ graceMs: 400 })
    await once(runtime.spawn({ argv, cwd, graceMs: 100 }).stdout, 'data')
    await handle.release()
    const disposal = runtime.dispose()
    handle.terminate()
    await disposal
    expect([livingIn(cwd), await handle.waitForExit()]).toEqual([[], true])
  })

  test("after leftovers: 'release' is awaited by `await using`", async () => {
    const { cwd, handle } = await start({
      argv: bash("trap '' TERM; sleep 40 & echo up"),
      leftovers: 'release',
      drainMs: 0,
    })
    await handle.done
    handle.terminate()
    await handle[Symbol.asyncDispose]()
    expect(livingIn(cwd)).toEqual([])
  })
})

test('the termination of a released tree is finished even if the host exits', async () => {
  const cwd = scratch()
  reapAfterTest(cwd)
  const host = startHost(`
    const handle = sk.spawn(${JSON.stringify({ argv, cwd, graceMs: 200 })})
    await new Promise((resolve) => handle.stdout.once('data', resolve))
    await handle.release()
    handle.terminate()
    process.exit()`)
  expect((await host.ended).code).toBe(0)
  await emptied(cwd)
})
