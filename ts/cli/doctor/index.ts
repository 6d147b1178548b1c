// `spawnkeep doctor`: tries the core promises on this machine, and reports on each.

import { once, setMaxListeners } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { release, tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import type { Capabilities, Runtime } from '../../../index.js'
import { api } from '../../api/api.ts'
import { messageOf } from '../../protocol/errors.ts'
import { UsageError, type Command } from '../command.ts'
import type { Check, Context, Finding } from './check.ts'
import { AFTER_START, start } from './checks.ts'

/** How long the checks' commands may take to end afterwards. With the default timeout, that makes 28 s. */
const CLEANUP_MS = 3000

type Result = Finding & { name: string }

export const doctor: Command = {
  usage: '[--json] [--timeout SECONDS]',
  summary: 'Checks the core promises on this machine, within 25 seconds. Exits with 1 if one is broken.',
  async run(args) {
    const options = { json: { type: 'boolean' }, timeout: { type: 'string', default: '25' } } as const
    const { values } = parseArgs({ args, options })
    const seconds = Number(values.timeout)
    if (!(seconds > 0 && seconds <= 3000))
      throw new UsageError('--timeout takes a number of seconds, up to 3000')

    const { capabilities, checks } = await examine(Math.ceil(seconds * 1000))
    const { version } = JSON.parse(readFileSync(join(__dirname, '../package.json'), 'utf8'))
    const system = {
      platform: process.platform,
      arch: process.arch,
      release: release(),
      node: process.version,
    }
    const ok = checks.every(({ status }) => status !== 'broken')
    const heading = `spawnkeep ${version} on ${Object.values(system).join(' ')}, ${capabilities?.containment ?? 'not loaded'}`
    const verdict = ok
      ? 'No promise is broken.'
      : 'A promise is broken. Please report it, with the output of `spawnkeep doctor --json`.'
    console.log(
      values.json
        ? JSON.stringify({ ok, version, ...system, capabilities, checks }, undefined, 2)
        : [heading, '', ...checks.map(describe), '', verdict].join('\n'),
    )
    // A check that never finished may be keeping the event loop alive.
    setTimeout(() => process.exit(), 1000).unref()
    return ok ? 0 : 1
  },
}

function describe({ name, status, detail, advice }: Result): string {
  const text = advice ? `${detail.replace(/\.?\s*$/, '.')} ${advice}` : detail
  return `${(status === 'broken' ? 'BROKEN' : status).padEnd(8)} ${name.padEnd(16)} ${text.replace(/\s+/g, ' ')}`
}

async function examine(timeoutMs: number): Promise<{ capabilities?: Capabilities; checks: Result[] }> {
  const deadline = new AbortController()
  setMaxListeners(100, deadline.signal)
  const timer = setTimeout(() => deadline.abort(), timeoutMs)
  let [runtime, folder]: [Runtime?, string?] = []
  try {
    runtime = api.createRuntime()
    folder = mkdtempSync(join(tmpdir(), 'spawnkeep-doctor-'))
    const [capabilities, lifeMs] = [await runtime.capabilities(), `${timeoutMs + CLEANUP_MS}`]
    const actor: Context['actor'] = (part, argument = '') => [
      process.execPath,
      join(__dirname, 'doctor-actor.cjs'),
      lifeMs,
      part,
      argument,
    ]
    const context = { runtime, capabilities, folder, actor, signal: deadline.signal }
    const first = await perform(start, context)
    if (first.status === 'broken') return { capabilities, checks: withoutStart(first) }
    return {
      capabilities,
      checks: [first, ...(await Promise.all(AFTER_START.map((check) => perform(check, context))))],
    }
  } catch (error) {
    return { checks: withoutStart(broken(start, messageOf(error))) }
  } finally {
    clearTimeout(timer)
    // A broken runtime may never finish, and has been reported already.
    await Promise.race([runtime?.dispose().catch(() => {}), sleep(CLEANUP_MS, undefined, { ref: false })])
    if (folder) rmSync(folder, { recursive: true, force: true })
  }
}

async function perform(check: Check, context: Context): Promise<Result> {
  const late = broken(check, 'it did not finish in time, which --timeout sets')
  try {
    const timeout = once(context.signal, 'abort').then(() => late)
    return context.signal.aborted
      ? late
      : { name: check.name, ...(await Promise.race([check.run(context), timeout])) }
  } catch (error) {
    return context.signal.aborted ? late : broken(check, messageOf(error))
  }
}

const broken = ({ name, advice }: Check, detail: string): Result => ({
  name,
  status: 'broken',
  detail,
  advice,
})

const withoutStart = (first: Result): Result[] => [
  first,
  ...AFTER_START.map(({ name }): Result => ({
    name,
    status: 'skipped',
    detail: 'no command can be started',
  })),
]
