import { expect, test } from 'vitest'
import { inHost, nodes, scratch } from '../support/index.ts'

test.for(nodes)('nothing holds on to a command that has ended: $name', async ({ path }) => {
  const script = `
    import { AsyncLocalStorage } from 'node:async_hooks'
    import { setTimeout as sleep } from 'node:timers/promises'
    import { viaCommand } from 'spawnkeep/remote'

    // These outlive the commands, as they would in a harness.
    const { signal } = new AbortController()
    const remote = sk.createRuntime({ transport: viaCommand(['sh']) })
    const storage = new AsyncLocalStorage()
    const local = sk.createRuntime()
    const jobs = sk.createJobs({ runtime: local })

    const ended = async (handle) => (await handle.done.catch(() => {}), await handle.waitForExit(signal), handle)
    const limits = { signal, timeoutMs: 60_000 }
    const KINDS = {
      piped: () => ended(sk.spawn({ argv: ['echo'], stdio: { stdin: 'pipe' }, ...limits })),
      failed: () => ended(sk.spawn({ argv: ['/no/such'], ...limits })),
      remote: () => ended(remote.spawn({ argv: ['echo'], ...limits })),
      terminal: async () => ended(await sk.spawnTerminal({ argv: ['echo'], ...limits })),
      async run() {
        const onOutput = () => {}
        await sk.run({ argv: ['echo'], onOutput, ...limits })
        return onOutput
      },
      async job() {
        const id = jobs.start('owner', { argv: ['echo'], ...limits })
        const [handle] = local.list()
        await jobs.poll('owner', id, { waitMs: 60_000, signal })
        return handle
      },
      child: () => ended(sk.spawn('echo', [], { signal, timeout: 60_000 })),
      context: () => storage.run({}, async () => (await ended(sk.spawn('true')), storage.getStore())),
      failedChild: () => ended(sk.spawn('/no/such').on('error', () => {})),
      exec: () => ended(sk.exec('echo', { signal, timeout: 60_000 }, () => {})),
    }
    const refs = {}
    for (const [kind, make] of Object.entries(KINDS)) await make().then((made) => void (refs[kind] = new WeakRef(made)))

    const held = () => Object.keys(refs).filter((kind) => refs[kind].deref())
    for (let pass = 0; pass < 100 && held().length > 0; pass++) await sleep(10).then(() => gc())
    console.log(JSON.stringify(held()))
    await remote.dispose()`
  expect(await inHost(script, { path, flags: ['--expose-gc'], env: { XDG_CACHE_HOME: scratch() } })).toEqual(
    [],
  )
})
