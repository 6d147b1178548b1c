// The broker's promises, checked with nothing but Node and a POSIX shell, on a machine that refuses namespaces.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import sk from 'spawnkeep'

const HOME = mkdtempSync('/var/tmp/home-')
const cwd = `${HOME}/work`
for (const folder of [`${HOME}/.ssh`, `${cwd}/.git`, `${cwd}/api`]) mkdirSync(folder, { recursive: true })
for (const file of [`${HOME}/.ssh/id`, `${cwd}/.env`, `${cwd}/api/.env`]) writeFileSync(file, 'DUMMY')
writeFileSync(`${cwd}/.git/config`, '')

async function listen(...address) {
  const server = createServer((peer) => peer.end('outer')).listen(...address)
  await once(server, 'listening')
  return server.unref().address()
}
const [listed, other] = [
  await listen(0, '127.0.0.1'),
  await listen(0, '127.0.0.1'),
  await listen(`${cwd}/outer`),
]

const runtime = sk.createRuntime({ defaults: { cwd, env: { HOME }, timeoutMs: 60_000 } })
const confine = await runtime.workspacePolicy(cwd, { network: { hostPorts: [listed.port] } })
const session = await runtime.createShellSession({ confine })
const say = async (script) => (await session.run(script)).stdout
const call = (to) =>
  say(
    `node -e 'net.connect(${to}).on("data", (it) => console.log("" + it)).on("error", (it) => console.log(it.code))'`,
  )

const checks = {
  async 'the tier is the broker'() {
    assert.equal((await runtime.capabilities()).confinement, 'broker')
  },
  async 'a session remembers, and keeps to its folder'() {
    await say('mkdir -p build && cd build && export MODE=debug')
    assert.equal(
      await say('echo $MODE in ${PWD##*/}; cd ..; (: >/etc/mine) || echo refused'),
      'debug in build\nrefused\n',
    )
    assert.equal(existsSync('/etc/mine'), false)
  },
  async 'secrets are hidden, and git is read-only'() {
    assert.equal(
      await say('cat .env api/.env ~/.ssh/id; mv api moved || (echo x >.git/config) || echo held'),
      'held\n',
    )
    assert.equal(readFileSync(`${cwd}/.git/config`, 'utf8'), '')
  },
  async 'a single command runs a program that it has made'() {
    const argv = ['sh', '-c', 'echo "#!/bin/sh\necho ran" >new; chmod +x new; ./new; cat .env']
    assert.equal((await runtime.run({ argv, confine })).stdout, 'ran\n')
  },
  async 'only the listed port and its own servers answer'() {
    const server = `net.createServer((peer) => peer.end("own")).listen(0, function () { fs.writeFileSync("port", "" + this.address().port) })`
    await say(`node -e '${server}' >/dev/null 2>&1 & until [ -s port ]; do sleep 0.1; done`)
    const answers = []
    for (const to of [listed.port, other.port, '"outer"', readFileSync(`${cwd}/port`, 'utf8')])
      answers.push(await call(to))
    assert.deepEqual(answers, ['outer\n', 'ECONNREFUSED\n', 'EACCES\n', 'own\n'])
  },
}

let failed = 0
for (const [name, check] of Object.entries(checks))
  await check().catch((error) => (failed++, console.error(name, error)))
await runtime.dispose()
console.log(`${Object.keys(checks).length - failed} passed, ${failed} failed`)
process.exitCode = failed > 0 ? 1 : 0
