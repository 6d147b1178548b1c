// What a confinement adds to a command, and how fast a forwarded port is.

import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { createShellSession, run, spawn, workspacePolicy } from 'spawnkeep'
import { here, interleave, time } from './measure.mjs'

/** @typedef {import('./report.mjs').Report} Report */

const BWRAP =
  'bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all --die-with-parent'.split(' ')
const SANDBOX_RUNTIME = here('../__test__/hosts/node_modules/@anthropic-ai/sandbox-runtime/dist/index.js')
const FLOOD_BYTES = 256 << 20

/** Sends the flood to each client. */
const SOURCE = `import socket
server, block = socket.create_server(('127.0.0.1', 0)), bytes(1 << 20)
while True:
  with server.accept()[0] as peer:
    for _ in range(${FLOOD_BYTES >> 20}): peer.sendall(block)`

/** @type {(...programs: string[]) => boolean} */
const has = (...programs) => programs.every((program) => existsSync(`/usr/bin/${program}`))

/** @type {(spec: import('spawnkeep').RunSpec) => () => Promise<number>} */
const timed = (spec) => () => time(() => run({ ...spec, check: true }))

/** @param {Report} report */
export async function confinement(report) {
  const cwd = `${report.scratch}/workspace`
  mkdirSync(cwd)
  execFileSync('git', ['init', '--quiet'], { cwd })
  writeFileSync(`${cwd}/.env`, 'TOKEN=secret')
  const confine = await workspacePolicy(cwd)
  const ours = timed({ argv: ['/bin/true'], cwd, confine })

  const work = '`true` under `workspacePolicy`'
  if (has('bwrap')) {
    const bwrap = timed({ argv: [...BWRAP, '--bind', cwd, cwd, '/bin/true'], cwd })
    // In runs of ten, so that each pays for what its own commands leave the kernel to clear up.
    const runs = await interleave(20, {
      spawnkeep: () => tenTimes(ours),
      'bwrap --unshare-all': () => tenTimes(bwrap),
    })
    report.ratio(work, runs, 'bwrap --unshare-all', 0.6)
  }
  if (has('bwrap', 'socat', 'rg')) {
    const { SandboxManager } = await import(SANDBOX_RUNTIME)
    const filesystem = { allowWrite: [cwd], denyWrite: [], denyRead: [`${cwd}/.env`] }
    await SandboxManager.initialize({ network: { allowedDomains: [], deniedDomains: [] }, filesystem })
    const wrapped = async () =>
      run({ argv: ['sh', '-c', await SandboxManager.wrapWithSandbox('true')], cwd, check: true })
    const runs = await interleave(4, {
      spawnkeep: () => tenTimes(ours),
      'sandbox-runtime': () => tenTimes(() => time(wrapped)),
    })
    await SandboxManager.reset()
    report.speedup(work, runs, 'sandbox-runtime', 10)
  }

  commitFiles(
    cwd,
    Array.from({ length: 200 }, (_, index) => `${index}`),
    100,
  )
  const status = { argv: ['git', 'status', '--short'], cwd }
  const times = await interleave(41, { spawnkeep: timed({ ...status, confine }), unconfined: timed(status) })
  report.ratio('`git status` on 20,000 files, under `workspacePolicy`', times, 'unconfined', 1.15)

  await inLargeRepository(report)
}

/** @param {Report} report */
async function inLargeRepository(report) {
  const cwd = `${report.scratch}/large`
  execFileSync('git', ['init', '--quiet', cwd])
  writeFileSync(`${cwd}/.env`, 'TOKEN=secret')
  commitFiles(
    cwd,
    Array.from({ length: 10_000 }, (_, index) => `${index % 100}/${index}`),
    2,
  )
  const open = async () => createShellSession({ cwd, confine: await workspacePolicy(cwd) })
  const opening = await interleave(11, {
    async spawnkeep() {
      let session
      const taken = await time(async () => (session = await open()))
      await session.dispose()
      return taken
    },
    'git status': timed({ argv: ['git', 'status', '--short'], cwd }),
  })
  report.ratio('A policy and a session, in a repository of 10,000 folders', opening, 'git status', 3)

  const session = await open()
  const calls = await interleave(201, {
    spawnkeep: () => time(() => session.run('true')),
    'bash -c true': timed({ argv: ['bash', '-c', 'true'], cwd }),
  })
  await session.dispose()
  report.ratio('A later call of that session', calls, 'bash -c true', 3)
}

/** @param {() => Promise<number>} take */
async function tenTimes(take) {
  const samples = []
  while (samples.length < 10) samples.push(await take())
  return samples
}

/** @type {(cwd: string, folders: string[], filesInEach: number) => void} */
function commitFiles(cwd, folders, filesInEach) {
  for (const folder of folders) {
    mkdirSync(`${cwd}/${folder}`, { recursive: true })
    for (let file = 0; file < filesInEach; file++) writeFileSync(`${cwd}/${folder}/${file}`, `${file}\n`)
  }
  // git reads a file again at every status while that is as young as the index.
  const script = `find . -path ./.git -prune -o -type f -exec touch -d '1 hour ago' {} + && git add [0-9]*
    git -c user.name=bench -c user.email=bench@example.com commit --quiet --message=files`
  execFileSync('sh', ['-c', script], { cwd })
}

/** @param {Report} report */
export async function forwarding(report) {
  if (!has('socat')) return
  const source = spawn({ argv: ['python3', '-c', SOURCE], timeoutMs: 120_000 })
  const { port } = await source.waitFor({ port: true })
  const socat = spawn({
    argv: ['socat', 'TCP-LISTEN:0,bind=127.0.0.1,fork', `TCP:127.0.0.1:${port}`],
    timeoutMs: 120_000,
  })
  const [ours, theirs] = [await source.forward(port), await socat.waitFor({ port: true })]
  const times = await interleave(7, {
    spawnkeep: () => time(() => drain(ours.port)),
    socat: () => time(() => drain(theirs.port)),
  })
  report.throughput('256 MiB through `forward`, locally', FLOOD_BYTES, times, 'socat')
  await Promise.all([source, socat].map((tree) => tree[Symbol.asyncDispose]()))
}

/** @param {number} port */
async function drain(port) {
  let total = 0
  const onread = { buffer: Buffer.alloc(1 << 20), callback: (count) => (total += count) > 0 }
  await once(connect({ host: '127.0.0.1', port, onread }), 'close')
  if (total !== FLOOD_BYTES) throw new Error(`only ${total} bytes arrived`)
}
