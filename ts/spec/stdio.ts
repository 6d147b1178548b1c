// Turns `spawn`'s spec, and the settings for collecting, into the engine's terms.

import { normalize } from 'node:path'
import type { CollectEntry } from '../native/events.ts'
import type { Spill, Stdio } from '../protocol/wire.ts'
import * as check from './check.ts'
import { checkCommand, type CheckedSpec } from './command.ts'
import { COMMAND_KEYS } from './options.ts'

/** The most that one stream keeps in memory. V8 makes no string much longer. */
const MAX_KEPT_BYTES = 500 << 20

/** How long a drain may take by default, if `drainIdleMs` lets output prolong it. */
const LONGEST_DRAIN_MS = 10_000

/** The fields that say what happens after the root's exit. */
export const ENDING_KEYS = ['drainMs', 'drainIdleMs', 'leftovers'] as const

const SPAWN_KEYS = [...COMMAND_KEYS, 'name', 'stdio', ...ENDING_KEYS] as const
const MODES = [
  check.oneOf('ignore', 'pipe', 'inherit'),
  check.oneOf('pipe', 'inherit', 'ignore'),
  check.oneOf('pipe', 'inherit', 'ignore', 'stdout'),
] as const

const policies = check.oneOf('keep', 'terminate', 'release')
const extraMode = check.oneOf('pipe')
const extraDescriptor = check.integer(3, 249)

export const keptBytes = check.integer(0, MAX_KEPT_BYTES)

export function checkSpawn(spec: unknown): CheckedSpec {
  const given = check.fields(spec, 'spec', SPAWN_KEYS)
  const checked = checkCommand(given)
  const stdio = given.stdio === undefined ? {} : given.stdio
  const {
    stdin = 'ignore',
    stdout = 'pipe',
    stderr = 'pipe',
    extra,
  } = check.fields(stdio, 'stdio', ['stdin', 'stdout', 'stderr', 'extra'])
  if (typeof stdin === 'object')
    checked.input = input(check.fields(stdin, 'stdio.stdin', ['data']).data, 'stdio.stdin.data')
  checked.spec.stdio = [
    checked.input ? { type: 'input' } : named(0, stdin, 'stdio.stdin'),
    output(1, stdout, 'stdio.stdout'),
    output(2, stderr, 'stdio.stderr'),
  ]
  shareFile(checked.spec.stdio)
  if (extra !== undefined) addExtra(checked.spec.stdio, extra, 'stdio.extra')
  checked.spec.name = check.optional(treeName, given.name, 'name')
  checked.spec.shareGroup = stdin === 'inherit'
  const watched = checked.spec.stdio.some(({ type }) => type === 'output' || type === 'collect')
  if (checked.spec.idleTimeoutMs !== undefined && !watched) {
    throw check.invalid('idleTimeoutMs needs stdout or stderr to be piped or collected')
  }
  return checkEnding(checked, given, checked.spec.drainMs, 'keep')
}

/** Adds the drain and `leftovers`, whose defaults differ between the ways to start a command. */
export function checkEnding(
  checked: CheckedSpec,
  given: Partial<Record<(typeof ENDING_KEYS)[number], unknown>>,
  drainMs: number,
  policy: 'keep' | 'terminate',
): CheckedSpec {
  const idleMs = check.optional(check.delay, given.drainIdleMs, 'drainIdleMs')
  checked.spec.drainIdleMs = idleMs
  checked.spec.drainMs =
    check.optional(check.delay, given.drainMs, 'drainMs') ??
    (idleMs === undefined ? drainMs : LONGEST_DRAIN_MS)
  if (typeof given.leftovers === 'function') {
    checked.chooseLeftovers = given.leftovers as CheckedSpec['chooseLeftovers']
    checked.spec.leftovers = 'keep'
    checked.spec.listLeftovers = true
  } else {
    checked.spec.leftovers = check.optional(policies, given.leftovers, 'leftovers') ?? policy
  }
  return checked
}

export function treeName(value: unknown, name: string): string {
  if (typeof value !== 'string') throw check.wrongType(value, name, 'a string')
  // Half of a surrogate pair would become U+FFFD on its way, and two names could then be one.
  if (!/^\P{Cs}{1,200}$/u.test(value)) throw check.invalid(`${name} must be text of 1 to 200 characters`)
  return value
}

/** A copy, so that the caller may reuse its array at once. */
export function input(value: unknown, name: string): Uint8Array {
  return typeof value === 'string' ? Buffer.from(value) : Buffer.from(check.bytes(value, name))
}

export function collect(value: unknown, name: string): CollectEntry {
  const given = check.fields(value, name, ['maxBytes', 'headBytes', 'spill'])
  const maxBytes = keptBytes(given.maxBytes, `${name}.maxBytes`)
  const headBytes =
    check.optional(check.integer(0, MAX_KEPT_BYTES - maxBytes), given.headBytes, `${name}.headBytes`) ?? 0
  return {
    type: 'collect',
    maxBytes,
    headBytes,
    spill: spill(given.spill, `${name}.spill`, headBytes + maxBytes),
  }
}

export function spill(
  value: unknown,
  name: string,
  afterBytes: number,
  afterLines?: number,
): Spill | undefined {
  if (value === undefined) return undefined
  const given = check.fields(value, name, ['maxBytes', 'dir'])
  const maxBytes = check.integer(0)(given.maxBytes, `${name}.maxBytes`)
  return { afterBytes, afterLines, maxBytes, dir: check.optional(check.word, given.dir, `${name}.dir`) }
}

function output(fd: 1 | 2, value: unknown, name: string): Stdio {
  if (typeof value !== 'object') return named(fd, value, name)
  if (!('file' in check.record(value, name))) return collect(value, name)
  const { file, append } = check.fields(value, name, ['file', 'append'])
  return {
    type: 'file',
    path: check.path(file, `${name}.file`),
    append: check.optional(check.flag, append, `${name}.append`) ?? false,
  }
}

/** If one file were opened twice, each stream would write over the other. */
function shareFile(stdio: Stdio[]): void {
  const [, out, err] = stdio
  if (out?.type !== 'file' || err?.type !== 'file' || normalize(out.path) !== normalize(err.path)) return
  out.append ||= err.append
  stdio[2] = { type: 'stdout' }
}

function addExtra(stdio: Stdio[], value: unknown, name: string): void {
  for (const [key, mode] of Object.entries(check.record(value, name))) {
    const fd = extraDescriptor(Number(key), `each key of ${name}`)
    if (check.optional(extraMode, mode, `${name}[${key}]`) === undefined) continue
    while (stdio.length < fd) stdio.push({ type: 'ignore' })
    stdio[fd] = { type: 'duplex' }
  }
}

function named(fd: 0 | 1 | 2, value: unknown, name: string): Stdio {
  const mode = MODES[fd](value, name)
  if (mode === 'inherit') return { type: 'host', fd }
  if (mode === 'pipe') return { type: fd === 0 ? 'input' : 'output' }
  return { type: mode }
}
