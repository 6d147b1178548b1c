// The parts that the doctor's commands play. The arguments are how long to live, the part, and its own.

import { spawn } from 'node:child_process'
import { openSync, readSync, writeFileSync } from 'node:fs'
import { createServer, type AddressInfo } from 'node:net'
import { WriteStream } from 'node:tty'
import { api } from '../../api/api.ts'
import { isWindows } from '../../support/system.ts'
import { flood } from './flood.ts'

export type Part = keyof typeof PARTS

const STOP = isWindows ? 'SIGINT' : 'SIGTERM'
const lifeMs = (): string => process.argv[2]!
const self = (part: string): string[] => [process.argv[1]!, lifeMs(), part]
const stay = (): unknown => setTimeout(() => {}, Number(lifeMs()))

/** Starts a process that leaves the session, or on Windows the console, and prints its id once it is ready. */
function startDaemon(then: () => void): void {
  const daemon = spawn(process.execPath, self('stubborn'), {
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore'],
  })
  daemon.stdout.once('data', () => process.stdout.write(`${daemon.pid}\n`, then))
}

const PARTS = {
  echo(word: string) {
    console.log(word)
    process.exitCode = 7
  },
  flood: () => process.stdout.write(flood()),
  stubborn() {
    process.on(STOP, () => {})
    console.log('up')
    stay()
  },
  tidy() {
    process.on(STOP, () => setTimeout(() => process.exit(3), 100))
    console.log('up')
    stay()
  },
  hideDaemon: () => startDaemon(() => process.exit()),
  keepDaemon: () => startDaemon(stay),
  host() {
    const handle = api.spawn({ argv: [process.execPath, ...self('keepDaemon')], graceMs: 100 })
    handle.stdout!.once('data', (daemon) => console.log(`${handle.pid} ${daemon}`))
  },
  terminal() {
    // Wine connects no standard handles to a pseudo-console, and these names work on Windows too.
    const open = (fd: number, name: string): number => (isWindows ? openSync(`\\\\.\\${name}`, 'r+') : fd)
    const [screen, line] = [new WriteStream(open(1, 'CONOUT$')), Buffer.alloc(100)]
    screen.write(`size=${screen.columns}x${screen.rows}\n`, () => {
      const length = readSync(open(0, 'CONIN$'), line)
      screen.write(`got=${line.toString('utf8', 0, length).trim()}\n`)
    })
  },
  listen() {
    const server = createServer().listen(0, '127.0.0.1', () =>
      console.log((server.address() as AddressInfo).port),
    )
  },
  write(path: string) {
    try {
      writeFileSync(path, '')
    } catch {
      // The check looks for the file.
    }
    console.log('ran')
  },
}

export function act([, part, argument = '']: string[]): void {
  // Even where spawnkeep is broken, nothing that the doctor starts stays for long.
  setTimeout(() => process.exit(99), Number(lifeMs())).unref()
  PARTS[part as Part](argument)
}
