// How each peer runs a command with its output piped and read.

const COMMIT = '7157df1'

/** The last release, and the folder that it is built in. This file imports nothing, so that peers load all that they need. */
export const LAST_RELEASE = {
  commit: COMMIT,
  folder: new URL(`../target/release-${COMMIT}`, import.meta.url).pathname,
}

/**
 * @typedef {object} Started
 * @property {Promise<unknown>} done
 * @property {() => unknown} stop The peer's usual way to end a command.
 * @typedef {(argv: string[], cwd?: string) => Started} Start
 */

/** @type {(spawn: Function) => Start} */
const childProcess =
  (spawn) =>
  ([file, ...args], cwd) => {
    const child = spawn(file, args, { cwd, stdio: ['ignore', 'pipe', 'pipe'] })
    child.stdout.resume()
    child.stderr.resume()
    const stop = () => child.kill()
    return { done: new Promise((resolve) => child.on('close', resolve)), stop }
  }

/** @type {(api: typeof import('spawnkeep')) => Start} */
const withSpec =
  ({ spawn }) =>
  (argv, cwd) => {
    const handle = spawn({ argv, cwd })
    handle.stdout.resume()
    handle.stderr.resume()
    return { done: handle.done, stop: () => (handle.terminate(), handle.waitForExit()) }
  }

/** @type {(api: typeof import('spawnkeep')) => Start} */
const onTerminal =
  ({ spawnTerminal }) =>
  (argv) => {
    const opening = spawnTerminal({ argv })
    const done = opening.then((terminal) => (terminal.output.resume(), terminal.done))
    return { done, stop: async () => (await opening).terminate() }
  }

/** @type {(options: object) => Promise<Start>} Version 10 needs Node 22, so an older Node gets version 9. */
async function withExeca(options) {
  const isNew = Number.parseInt(process.versions.node) >= 22
  const { execa } = await import(isNew ? '../__test__/hosts/node_modules/execa10/index.js' : 'execa')
  return ([file, ...args], cwd) => {
    const child = execa(file, args, { cwd, stdin: 'ignore', reject: false, ...options })
    return { done: child, stop: () => child.kill() }
  }
}

/** @type {(peer: string) => Promise<typeof import('spawnkeep')>} */
export const packageOf = (peer) =>
  import(peer.startsWith('last release') ? `${LAST_RELEASE.folder}/dist/index.mjs` : 'spawnkeep')

/** @type {(build: string) => Record<string, () => Promise<Start>>} */
const waysOf = (build) => ({
  [build]: async () => withSpec(await packageOf(build)),
  [`${build} drop-in`]: async () => childProcess((await packageOf(build)).spawn),
  [`${build} terminal`]: async () => onTerminal(await packageOf(build)),
})

/** @type {Record<string, () => Promise<Start>>} */
export const PEERS = {
  ...waysOf('spawnkeep'),
  ...waysOf('last release'),
  child_process: async () => childProcess((await import('node:child_process')).spawn),
  execa: () => withExeca({}),
  'execa, killDescendants': () => withExeca({ killDescendants: true }),
  async tinyexec() {
    const { x } = await import('tinyexec')
    return ([file, ...args], cwd) => {
      const child = x(file, args, { nodeOptions: { cwd } })
      return { done: Promise.resolve(child), stop: () => child.kill() }
    }
  },
  'Bun.spawn': async () => (argv, cwd) => {
    const child = globalThis.Bun.spawn(argv, { cwd, stdout: 'pipe', stderr: 'pipe' })
    return {
      done: Promise.all([child.exited, child.stdout.text(), child.stderr.text()]),
      stop: () => child.kill(),
    }
  },
  async 'node-pty'() {
    const { spawn } = (await import('@lydell/node-pty')).default
    return ([file, ...args], cwd) => {
      const terminal = spawn(file, args, { cwd, encoding: null })
      terminal.onData(() => {})
      return { done: new Promise((resolve) => terminal.onExit(resolve)), stop: () => terminal.kill() }
    }
  },
}
