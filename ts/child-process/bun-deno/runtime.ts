// What differs between Bun and Deno, and what their two adapters share.

import type { ChildProcess } from 'node:child_process'
import type { Socket } from 'node:net'
import { errnoOf } from '../../protocol/errors.ts'
import type { Container } from '../container.ts'
import type { RuntimeOptions, SyncOptions, SyncResult } from '../internals.ts'
import { readStdio } from '../stdio.ts'
import { CAUSES } from '../warning.ts'

export type Environment = Record<string, unknown>

/** The part of a call that says what to run. */
export interface Program {
  file: string
  /** From the zeroth. */
  args: string[]
  env: Environment
}

export interface HostRuntime {
  /** Replaces the function behind the Sync forms. Returns false if there is none. */
  hookSync(currentContainer: () => Container | undefined): boolean
  /** The program as the runtime itself would run it, or the reason why only the runtime can. */
  prepare(program: Program, options: object): Program | string
  /** Takes over the descriptor of a connected socket. */
  openSocket(fd: number, options: { allowHalfOpen: boolean }): Socket
  /** What `bind` needs in order to take over the descriptor of a UDP socket. */
  datagramHandle(fd: number): object
  /** Does whatever else the runtime's own `spawn` method would have done for a child that has started. */
  afterSpawn?(child: ChildProcess, options: RuntimeOptions): void
}

/** A start that fails with one of these is the program's fault, and would fail for the runtime too. */
const FAULTS = ['E2BIG', 'EACCES', 'EBADF', 'ELOOP', 'ENAMETOOLONG', 'ENOENT', 'ENOEXEC', 'ENOTDIR', 'EPERM']

/** Whether the runtime should be left to report this failure, in its own words. */
export function isProgramFault(errno: number | undefined): boolean {
  return FAULTS.some((code) => errnoOf(code) === errno)
}

export function toPairs(env: Environment): string[] {
  const pairs = []
  // Inherited names count, as they do in all three runtimes.
  for (const name in env) if (env[name] !== undefined) pairs.push(`${name}=${env[name]}`)
  return pairs
}

export function fromPairs(pairs: string[]): Environment {
  return Object.fromEntries(pairs.map((pair) => pair.split(/(?<=.)=(.*)/s, 2)))
}

export interface SyncCall extends Omit<SyncOptions, 'stdio' | 'file'> {
  stdio: unknown
  input: ArrayBufferView | undefined
}

/** Runs a Sync call, or returns the cause for leaving it to the runtime. */
export function runSync(
  container: Container,
  program: Program | string,
  call: SyncCall,
): SyncResult | string {
  const outcome = tryToRunSync(container, program, call)
  if (typeof outcome === 'string') container.restrictions?.refuse(outcome)
  return outcome
}

function tryToRunSync(container: Container, program: Program | string, call: SyncCall): SyncResult | string {
  if (typeof program === 'string') return program
  const stdio = readStdio(call.stdio)
  if (stdio === undefined || stdio.some(({ ipc }) => ipc)) return CAUSES.options
  if (call.input) stdio[0] = { type: 'pipe', input: call.input }
  for (const entry of stdio.slice(1)) entry.writable = entry.type === 'pipe'
  const { file, args, env } = program
  const result = container.runSync({ ...call, file, args, envPairs: toPairs(env), stdio })
  if (result === undefined) return CAUSES.denied
  if (result.pid === 0 && isProgramFault(result.error) && !container.restrictions) return CAUSES.start
  // Neither runtime minds a child that does not read all of its input.
  if (result.error === errnoOf('EPIPE') || result.error === errnoOf('ECONNRESET')) delete result.error
  return result
}
