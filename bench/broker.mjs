// What the broker costs, beside namespaces.

import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createRuntime } from 'spawnkeep'
import { viaCommand } from 'spawnkeep/remote'
import { here, interleave, time } from './measure.mjs'

const FLOOD_BYTES = 1 << 30

/** Sends the flood to a client of its own, and prints how many milliseconds that took. */
const FLOOD = `import os, socket, time
server, block = socket.create_server(('127.0.0.1', 0)), bytearray(1 << 20)
if os.fork() == 0:
  peer = server.accept()[0]
  for _ in range(${FLOOD_BYTES >> 20}): peer.sendall(block)
else:
  began, client = time.monotonic(), socket.create_connection(server.getsockname())
  while client.recv_into(block): pass
  print((time.monotonic() - began) * 1000)`

/** @param {import('./report.mjs').Report} report */
export async function broker(report) {
  const cwd = `${report.scratch}/brokered`
  execFileSync('git', ['init', '--quiet', cwd])
  writeFileSync(`${cwd}/.env`, 'TOKEN=secret')
  const mirror = await startMirror()
  // A runtime takes its tier from its own process's environment, so each is a far side.
  const tiers = await Promise.all(
    Object.entries({ spawnkeep: 'broker', namespaces: 'namespaces' }).map(async ([name, tier]) => {
      const runtime = createRuntime({ transport: viaCommand(['env', `SPAWNKEEP_CONFINEMENT=${tier}`, 'sh']) })
      const confine = await runtime.workspacePolicy(cwd)
      const online = await runtime.workspacePolicy(cwd, { network: { hostPorts: [mirror.port] } })
      const session = await runtime.createShellSession({ cwd, confine })
      const run = (argv, rules = confine) => runtime.run({ argv, cwd, confine: rules, check: true })
      return { name, runtime, online, session, run }
    }),
  )
  const compare = async (work, limit, rounds, take) => {
    const entries = Object.fromEntries(tiers.map((tier) => [tier.name, () => take(tier)]))
    report.ratio(`${work}, on the broker tier`, await interleave(rounds, entries), 'namespaces', limit)
  }

  // In runs of ten, so that each pays for what its own commands leave the kernel to clear up.
  await compare('`true` under `workspacePolicy`', 1.5, 20, async ({ run }) => {
    const samples = []
    while (samples.length < 10) samples.push(await time(() => run(['/bin/true'])))
    return samples
  })
  await compare("A session's call", Infinity, 201, ({ session }) => time(() => session.run('true')))
  await compare(
    `\`npm install\` of ${mirror.names.length} packages from a local mirror`,
    1.5,
    5,
    ({ run, online }) => {
      rmSync(`${cwd}/node_modules`, { recursive: true, force: true })
      writeFileSync(`${cwd}/package.json`, '{}')
      const quiet = [
        '--no-audit',
        '--no-update-notifier',
        '--no-package-lock',
        '--ignore-scripts',
        '--prefer-online',
      ]
      const options = [`--registry=http://127.0.0.1:${mirror.port}`, ...quiet].join(' ')
      // Neither starts with anything in its cache.
      const script = `npm install --cache "$TMPDIR/npm" ${options} "$@"`
      return time(() => run(['sh', '-c', script, 'sh', ...mirror.names], online))
    },
  )
  execFileSync('git', ['add', 'node_modules'], { cwd })
  const tracked = String(execFileSync('git', ['ls-files'], { cwd }))
    .trim()
    .split('\n').length
  await compare(
    `\`git diff\` of ${tracked.toLocaleString('en')} unchanged files`,
    Infinity,
    15,
    ({ session }) => time(() => session.run('git diff --quiet')),
  )
  await compare('1 GiB on the loopback', 1.1, 7, async ({ run }) =>
    Number((await run(['/usr/bin/python3', '-c', FLOOD])).stdout),
  )
  await Promise.all(tiers.map(({ runtime }) => runtime.dispose()))
  mirror.close()
}

/** Serves the packages that this project has installed, without their dependencies or anything over 2 MB. */
async function startMirror() {
  const pages = new Map()
  const server = createServer(({ url }, reply) =>
    reply.writeHead(pages.has(url) ? 200 : 404).end(pages.get(url)),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address()
  const [modules, names] = [here('../node_modules'), []]
  for (const name of readdirSync(modules).filter((entry) => /^[a-z]/.test(entry))) {
    const args = ['cz', '--hard-dereference', `--transform=s,^${name},package,`, name]
    const bytes = execFileSync('tar', args, { cwd: modules, maxBuffer: 1 << 28 })
    if (bytes.length > 2e6) continue
    const { version } = JSON.parse(readFileSync(`${modules}/${name}/package.json`, 'utf8'))
    const integrity = `sha512-${createHash('sha512').update(bytes).digest('base64')}`
    const release = { name, version, dist: { tarball: `http://127.0.0.1:${port}/${name}.tgz`, integrity } }
    const listing = { name, 'dist-tags': { latest: version }, versions: { [version]: release } }
    pages.set(`/${name}.tgz`, bytes).set(`/${name}`, JSON.stringify(listing))
    names.push(name)
  }
  return { port, names, close: () => (server.closeAllConnections(), server.close()) }
}
