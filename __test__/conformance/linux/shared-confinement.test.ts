// `createConfinement` and `workspacePolicy`, which are built on the runtime's own machine.

import { beforeEach, expect, onTestFinished, test } from 'vitest'
import { actor } from '../../support/actors.ts'
import { exchange, folderWith, isBrokered, serve, withNode } from '../../support/confinement.ts'
import { bash, failureOf, livingIn } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

const place = usePlace()

let can
beforeEach(async ({ skip }) =>
  skip(!(can ??= (await place.runtime.capabilities()).confine).privateNetwork && !process.env.CI),
)

async function share(rules, runtime = place.runtime) {
  const confine = await runtime.createConfinement(rules)
  onTestFinished(() => confine.dispose())
  return confine
}

test('its commands share a network, a /tmp, sockets and signals, and dispose ends them', async () => {
  const cwd = folderWith({ '.env': 'SECRET=1' })
  const policy = withNode(await place.runtime.workspacePolicy(cwd))
  const [confine, other] = [await share(policy), await share(policy)]
  const script = `for (const at of ['socket', 8080]) require('node:http').createServer((_, reply) => reply.end('up ')).listen(at)
    fs.writeFileSync(process.env.TMPDIR + '/note', 'note '); await sleep(25000)`
  const server = place.runtime.spawn({ argv: actor(script), cwd, confine })
  await server.waitFor({ port: 8080 })
  const argv = bash(
    `cat .env $TMPDIR/note; curl -s localhost:8080; curl -s --unix-socket socket localhost; kill -0 ${server.pid}; echo $?`,
  )
  expect((await place.runtime.run({ argv, cwd, confine })).stdout).toBe('note up up 0\n')
  expect((await place.runtime.run({ argv, cwd, confine: other })).stdout).toBe(
    `${can.sockets ? '' : 'up '}${can.signals ? 1 : 0}\n`,
  )
  expect(await server.ports()).toMatchObject([{ port: 8080, ...(!isBrokered && { isolated: true }) }])
  expect(await server.waitFor({ http: '/' })).toEqual({ port: 8080 })
  expect(String(await exchange(await server.forward(8080), 'GET / HTTP/1.0\r\n\r\n'))).toMatch(/up $/)

  await confine.dispose()
  expect([livingIn(cwd), (await server.done).signal]).toEqual([[], 'SIGTERM'])
  expect((await failureOf(place.runtime.run({ argv: ['true'], confine }))).code).toBe('DISPOSED')
})

test('each command lists what the proxy refused while it lived', async () => {
  const [listed, other] = [await serve(), await serve()]
  const confine = await share({ network: { domains: [`127.0.0.1:${listed}`] } })
  const fetchFrom = (port) =>
    place.runtime.run({ argv: ['curl', '-sf', '--noproxy', '', `127.0.0.1:${port}`], confine })
  expect(await fetchFrom(other)).toMatchObject({
    stdout: '',
    refusedConnections: [{ host: '127.0.0.1', port: other }],
  })
  expect(await fetchFrom(listed)).toMatchObject({ stdout: 'hello', refusedConnections: [] })
})

test("relative paths start from the runtime's directory, and a confinement never passes for empty rules", async () => {
  const cwd = folderWith({ secret: 'secret', 'sub/secret': 'open' })
  const runtime = place.create({ defaults: { cwd } })
  onTestFinished(() => runtime.dispose())
  const confine = await share({ hide: ['secret'] }, runtime)
  const spec = { argv: ['cat', 'secret', '../secret'], cwd: `${cwd}/sub` }
  expect((await runtime.run({ ...spec, confine })).stdout).toBe('open')
  await expect(runtime.run({ ...spec, confine: { ...confine } })).rejects.toThrow("unknown key 'dispose'")
  await expect(place.runtime.run({ ...spec, confine })).rejects.toThrow('another runtime')
  expect(await failureOf(runtime.createConfinement({ readOnly: ['missing'] }))).toMatchObject({
    code: 'ENOENT',
    path: `${cwd}/missing`,
  })
})
