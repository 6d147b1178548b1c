// What a check is given, and how it says what it has found.

import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import type { Capabilities, Runtime } from '../../../index.js'
import type { Part } from './actor.ts'

export interface Context {
  runtime: Runtime
  capabilities: Capabilities
  /** An empty folder that is removed afterwards. */
  folder: string
  /** The `argv` of a command that plays this part. */
  actor: (part: Part, argument?: string) => string[]
  /** Aborted when the time is up. */
  signal: AbortSignal
}

export interface Finding {
  /** `limited` and `missing` are things that this machine lacks, and that spawnkeep does not promise here. */
  status: 'ok' | 'limited' | 'missing' | 'broken' | 'skipped'
  detail: string
  /** What the reader can do about it. */
  advice?: string | undefined
}

export interface Check {
  name: string
  /** Rejects if the promise is broken. */
  run(context: Context): Promise<Finding>
  /** What to try if it is. */
  advice?: string | undefined
}

export const ok = (detail: string): Finding => ({ status: 'ok', detail })

export function ensure(holds: boolean, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise)
}

/** Asks the operating system, and not spawnkeep. A zombie does not count. */
export function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0)
    if (process.platform === 'linux')
      return !/\) [ZX] [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, 'latin1'))
    if (process.platform === 'darwin')
      return !execFileSync('/bin/ps', ['-o', 'stat=', '-p', `${pid}`], { encoding: 'utf8' }).includes('Z')
    return true
  } catch (error) {
    // `ps` exits with 1 if there is no such process.
    const { code, status } = error as { code?: string; status?: number }
    if (code === 'ESRCH' || code === 'ENOENT' || status === 1) return false
    throw error
  }
}
