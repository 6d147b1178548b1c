// A command that manages a dev server, and is a new process each time:
//
//   node dev-command.mjs up [PROGRAM ARGUMENT...]
//   node dev-command.mjs status | logs | down

import { readFileSync } from 'node:fs'
import { createHash } from 'node:crypto'
import { attach, spawn } from 'spawnkeep'

const SERVER =
  "require('http').createServer((_, reply) => reply.end('hello')).listen(0, '127.0.0.1', () => console.log('up'))"

// Each project has one server.
const name = `dev ${createHash('sha256').update(process.cwd()).digest('hex').slice(0, 12)}`

/** @type {Record<string, (tree: import('spawnkeep').AttachedTree | undefined, argv: string[]) => Promise<string>>} */
const COMMANDS = {
  async up(_, argv) {
    const server = spawn({
      name,
      argv: argv.length > 0 ? argv : [process.execPath, '-e', SERVER],
      stdio: { stdout: { file: 'dev.log' }, stderr: 'stdout' },
    })
    try {
      await server.started
    } catch (error) {
      if (Object(error).code === 'NAME_TAKEN')
        return `already ${await COMMANDS.status(await attach(name), [])}`
      throw error
    }
    // Until the release, a server that never gets ready ends with this process.
    const { port } = await server.waitFor({ port: true, timeoutMs: 30_000 })
    await server.release()
    return `up on port ${port}`
  },

  async status(tree) {
    if (!tree) return 'not started'
    const [processes, ports] = await Promise.all([tree.processes(), tree.ports()])
    if (processes.length > 0) return `running on port ${ports.map(({ port }) => port).join(', ')}`
    const { exitCode, signal } = await tree.exited
    return `ended with ${signal ?? `exit code ${exitCode}`}`
  },

  logs: async (tree) => (tree?.files.stdout ? readFileSync(tree.files.stdout, 'utf8').trimEnd() : 'no log'),

  async down(tree) {
    tree?.terminate()
    await tree?.waitForExit()
    return tree ? 'down, with all that it had started' : 'not started'
  },
}

const [command = '', ...argv] = process.argv.slice(2)
try {
  if (!Object.hasOwn(COMMANDS, command)) throw new Error(`name one of: ${Object.keys(COMMANDS).join(', ')}`)
  console.log(await COMMANDS[command](command === 'up' ? undefined : await attach(name), argv))
} catch (error) {
  console.error(Object(error).message)
  process.exit(1)
}
