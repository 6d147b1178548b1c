// What a host must not gather, and what must not stop it from loading.

import { expect, test } from 'vitest'
import { inHost, nodes, stage } from '../support/index.ts'

test.for(nodes)(
  "drop-in children leave none of Node's process handles, where libuv allows: $name",
  async ({ path }) => {
    const { handles, uv } = await inHost(
      `import { text } from 'node:stream/consumers'
    import { getHeapSnapshot } from 'node:v8'
    for (let i = 0; i < 30; i++) await new Promise((resolve) => sk.execFile('true', resolve))
    await new Promise((resolve) => setTimeout(resolve))
    const { snapshot, nodes, strings } = JSON.parse(await text(getHeapSnapshot()))
    const width = snapshot.meta.node_fields.length
    const handles = nodes.filter((value, index) => index % width === 1 && strings[value] === 'Node / ProcessWrap').length
    console.log(JSON.stringify({ handles, uv: process.versions.uv }))`,
      { path },
    )
    // From 1.52 on they stay. The test fails if a later Node frees them, so that the manual's limit can go.
    expect(handles < 5).toBe(Number(uv.split('.')[1]) < 52)
  },
)

test.for([
  [
    'a link',
    "sk.createRuntime({ transport: remote.viaCommand(['sleep', '5']) }).run({ argv: ['true'] }).catch(() => {})",
  ],
  ['a drop-in child', "sk.execFile('true', () => {})"],
])('a worker that is terminated while it starts %s leaves no descriptor', async ([, start]) => {
  const code = `const [sk, remote] = ['index', 'remote'].map((name) => require('${stage}/node_modules/spawnkeep/dist/' + name + '.cjs'))
    sk.run({ argv: ['true'] }).then(() => {
      require('node:worker_threads').parentPort.postMessage(0)
      for (let i = 0; i < 20; i++) ${start}
    })`
  const script = `import { once } from 'node:events'
    import { readdirSync } from 'node:fs'
    import { setTimeout as sleep } from 'node:timers/promises'
    import { Worker } from 'node:worker_threads'
    await new Promise((resolve) => sk.execFile('true', resolve))
    const open = () => readdirSync('/proc/self/fd').length
    const before = open()
    for (let i = 0; i < 6; i++) {
      const worker = new Worker(${JSON.stringify(code)}, { eval: true })
      await once(worker, 'message')
      await sleep(i)
      await worker.terminate()
    }
    for (const deadline = Date.now() + 15_000; open() > before && Date.now() < deadline; ) await sleep(10)
    console.log(open() <= before)`
  expect(await inHost(script)).toBe(true)
})

test('a property on Object.prototype stops neither the core, a later part nor register', async () => {
  const script = `const require = (await import('node:module')).createRequire(import.meta.url)
    require('spawnkeep/register')
    Object.prototype.extra = 'x'
    const child = require('node:child_process').spawn('true')
    console.log(JSON.stringify([typeof child.waitForExit, typeof require('spawnkeep').createJobs().start, typeof require('spawnkeep/remote').ssh]))`
  expect(await inHost(script, { prelude: '' })).toEqual(['function', 'function', 'function'])
})
