// Commands and their streams behave like Node's own I/O towards the rest of the host.

import { describe, expect, test } from 'vitest'
import { bash, everyHost, inHost, nodes, scratch, startHost } from '../support/index.ts'

const RUNTIMES = [
  ['local', 'const runtime = sk.createRuntime()'],
  [
    'remote',
    "import { viaCommand } from 'spawnkeep/remote'; const runtime = sk.createRuntime({ transport: viaCommand(['sh']) })",
  ],
]
const withCache = () => ({ env: { XDG_CACHE_HOME: scratch() } })

describe.for(RUNTIMES)('on a %s runtime', ([, setUp]) => {
  test('a pending read keeps the host alive after done', async () => {
    const result = await inHost(
      `${setUp}
      import { once } from 'node:events'
      import { PassThrough } from 'node:stream'
      import { text } from 'node:stream/consumers'
      const late = () => runtime.spawn({ argv: ['sh', '-c', '(sleep .15; echo late) & echo early'], drainMs: 0 })
      const results = [await text(late().stdout), await text(late().stdout.pipe(new PassThrough()))]

      const handle = late()
      await handle.done
      let heard = ''
      await once(handle.stdout.on('data', (chunk) => (heard += chunk)), 'end')

      const argv = ['sh', '-c', "trap '' TERM; sleep 40 & trap - TERM; echo ended; wait"]
      const ending = runtime.spawn({ argv, graceMs: 200, drainMs: 0 })
      await once(ending.stdout, 'readable')
      ending.terminate()
      console.log(JSON.stringify([...results, heard, await text(ending.stdout)]))`,
      withCache(),
    )
    expect(result).toEqual([...Array(3).fill('early\nlate\n'), 'ended\n'])
  })

  test('a stream that nobody waits on does not keep the host alive', async () => {
    const host = startHost(
      `${setUp}
      import { once } from 'node:events'
      const start = () => runtime.spawn({ argv: ['sh', '-c', 'sleep 70 & echo up'], drainMs: 0 })
      const listener = () => {}
      const steps = [
        () => {},
        ({ stdout }) => stdout.resume(),
        ({ stdout }) => stdout.off('data', listener),
        ({ stdout }) => stdout.pause(),
        ({ stdout }) => stdout.destroy(),
        (handle) => handle.unref(),
      ]
      for (const [index, step] of steps.entries()) {
        const handle = start()
        if (index > 1) handle.stdout.on('data', listener)
        await handle.done
        step(handle)
      }
      await once(start().stdout, 'data')`,
      withCache(),
    )
    expect(await host.ended).toMatchObject({ code: 0, stderr: '' })
  })

  test.for(nodes)(
    "callbacks, events and traces get their caller's async context: $name",
    async ({ path }) => {
      const seen = await inHost(
        `${setUp}
      import { AsyncLocalStorage } from 'node:async_hooks'
      import { subscribe } from 'node:diagnostics_channel'
      import { once } from 'node:events'
      const storage = new AsyncLocalStorage()
      const seen = new Set()
      const note = (what, owner) => () => seen.add(what + (storage.getStore() === owner ? '' : ' in the wrong context'))
      await storage.run('first', () => runtime.run({ argv: ['true'] }))
      for (const name of ['start', 'exit', 'proof']) subscribe('spawnkeep:' + name, ({ tag }) => ['a', 'b'].includes(tag) && note(name, tag)())

      await Promise.all(['a', 'b'].map((tag) => storage.run(tag, async () => {
        await runtime.run({ argv: ['echo'], tag, onOutput: note('onOutput', tag) })
        const handle = runtime.spawn({ argv: ['head', '-n1'], tag, stdio: { stdin: 'pipe' } })
        handle.stdin.write('line\\n', note('written', tag))
        await once(handle.stdout.on('data', note('data', tag)).on('end', note('end', tag)), 'close')
        const terminal = await runtime.spawnTerminal({ argv: ['head', '-n1'], tag })
        terminal.output.on('data', note('terminal', tag))
        await terminal.write('line\\n')
        await terminal.waitForExit()
        await once(sk.spawn('true').on('exit', note('child', tag)), 'close')
      })))
      console.log(JSON.stringify([...seen].sort()))`,
        { path, ...withCache() },
      )
      expect(seen).toEqual([
        'child',
        'data',
        'end',
        'exit',
        'onOutput',
        'proof',
        'start',
        'terminal',
        'written',
      ])
    },
  )
})

test.for(nodes)("a runtime does not keep its first caller's store: $name", async ({ path }) => {
  const script = `
    import { AsyncLocalStorage } from 'node:async_hooks'
    import { setTimeout as sleep } from 'node:timers/promises'
    const storage = new AsyncLocalStorage()
    const first = await storage.run({}, async () => (await sk.run({ argv: ['true'] }), new WeakRef(storage.getStore())))
    for (let pass = 0; pass < 100 && first.deref(); pass++) await sleep(10).then(() => gc())
    console.log(first.deref() === undefined)`
  expect(await inHost(script, { path, flags: ['--expose-gc'] })).toBe(true)
})

test.for([
  ['data', "stdout.on('data', hear)"],
  ['data, with chunks already waiting', "await sleep(200); stdout.on('data', hear)"],
  [
    'readable',
    "stdout.on('readable', () => { for (let chunk; (chunk = stdout.read()); ) count(chunk); fail() })",
  ],
])('a listener that throws does not stall the output: %s', async ([, listen]) => {
  const result = await inHost(`
    import { once } from 'node:events'
    import { setTimeout as sleep } from 'node:timers/promises'
    let [bytes, thrown, caught] = [0, 0, 0]
    process.on('uncaughtException', () => caught++)
    const count = (chunk) => (bytes += chunk.length)
    const fail = () => { if (thrown < 3) throw new Error('number ' + ++thrown) }
    const hear = (chunk) => (count(chunk), fail())
    const { stdout } = sk.spawn({ argv: ['head', '-c', '8000000', '/dev/zero'] })
    ${listen}
    await once(stdout, 'close')
    console.log(JSON.stringify({ bytes, caught }))`)
  expect(result).toEqual({ bytes: 8_000_000, caught: 3 })
})

test.for(nodes.flatMap((node) => ['left on', 'reset'].map((later) => [later, node.name, node.path])))(
  'fake timers that were on at import, and are then %s, stop nothing: %s',
  async ([later, , path]) => {
    const result = await inHost(
      `
      mock.timers.enable()
      const sk = await import('spawnkeep')
      ${later === 'reset' ? 'mock.timers.reset()' : ''}
      const flood = await buffer(sk.spawn({ argv: ['head', '-c', '8000000', '/dev/zero'] }).stdout)
      const exit = await once(sk.spawn('sh', ['-c', 'sleep 40 &']), 'exit')
      const jobs = sk.createJobs()
      const { status } = await jobs.poll('me', jobs.start('me', { argv: ['sleep', '40'] }), { waitMs: 10 })
      await jobs.shutdown()
      console.log(JSON.stringify([flood.length, exit, status]))
      process.exit()`,
      {
        path,
        prelude:
          "import { once } from 'node:events'; import { buffer } from 'node:stream/consumers'; import { mock } from 'node:test'",
      },
    )
    expect(result).toEqual([8_000_000, [0, null], 'running'])
  },
)

test.for(everyHost)('timers fire, and can be cancelled: $name', async ({ path }) => {
  const script = `
    const jobs = sk.createJobs()
    const poll = (seconds, waitMs) => jobs.poll('me', jobs.start('me', { argv: ['sleep', seconds] }), { waitMs })
    console.log(JSON.stringify([(await poll('40', 10)).status, (await poll('0', 600_000)).status]))
    await jobs.shutdown()`
  expect(await inHost(script, { path })).toEqual(['running', 'exited'])
})

test('Sync calls free their objects while the event loop is stopped', async () => {
  const counts = await inHost(
    `
    import { readFileSync } from 'node:fs'
    import { writeHeapSnapshot } from 'node:v8'
    for (let round = 0; round < 150; round++) sk.spawnSync('echo'), sk.spawnSync('/no/such')
    const { snapshot: { meta }, nodes, strings } = JSON.parse(readFileSync(writeHeapSnapshot(), 'utf8'))
    const counts = { Child: 0, Promise: 0 }
    for (let at = 0; at < nodes.length; at += meta.node_fields.length) {
      const name = strings[nodes[at + 1]]
      if (meta.node_types[0][nodes[at]] === 'object' && Object.hasOwn(counts, name)) counts[name]++
    }
    console.log(JSON.stringify(counts))`,
  )
  // One of each for every call would make 150 or more.
  expect(counts.Child).toBeGreaterThan(0)
  expect(Math.max(...Object.values(counts)), JSON.stringify(counts)).toBeLessThan(100)
})

test('a hundred thousand writes that nobody awaits in turn arrive in order', async () => {
  const argv = bash('cmp - <(seq 100000)')
  const result = await inHost(`
    const jobs = sk.createJobs()
    const id = jobs.start('me', { argv: ${JSON.stringify(argv)}, stdin: true })
    await Promise.all(Array.from({ length: 100_000 }, (_, n) => jobs.write('me', id, n + 1 + '\\n', { end: n === 99_999 })))
    console.log(JSON.stringify(await jobs.poll('me', id, { waitMs: 20_000 })))`)
  expect(result).toMatchObject({ status: 'exited', exitCode: 0 })
})
