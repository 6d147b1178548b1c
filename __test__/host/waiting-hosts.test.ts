// Waits in a host of their own: each keeps it alive while it lasts and no longer, under every runtime.

import { expect, test } from 'vitest'
import { everyHost, inHost } from '../support/index.ts'

test.for(everyHost)('a slow pattern, a port, a screen and a late writer, under $name', async ({ path }) => {
  const seen = await inHost(
    `const jobs = sk.createJobs()
    const id = jobs.start('me', { argv: ['sh', '-c', 'printf %0400000d 0 | tr 0 x; sleep 0.2; echo; echo xxready; sleep 50'] })
    const { match } = await jobs.poll('me', id, { until: /.*ready/, waitMs: 600_000 })
    await jobs.shutdown()

    const listen = 'import socket, time; time.sleep(0.2); s = socket.create_server(("127.0.0.1", 0)); time.sleep(50)'
    const server = sk.spawn({ argv: ['python3', '-c', listen] })
    server.unref()
    const { port } = await server.waitFor({ port: true, timeoutMs: 600_000 })

    const terminal = await sk.spawnTerminal({ argv: ['seq', '300000'], screen: true, rows: 2 })
    await terminal.done

    const { extra } = sk.spawn({ argv: ['sh', '-c', '(sleep 0.3; echo late >&3) &'], drainMs: 0, stdio: { extra: { 3: 'pipe' } } })
    let late = ''
    for await (const bytes of extra[3]) late += bytes
    console.log(JSON.stringify([match[0], typeof port, (await terminal.screen()).lines, late]))`,
    { path },
  )
  expect(seen).toEqual(['xxready', 'number', ['300000', ''], 'late\n'])
})
