// `spawnkeep list` and `spawnkeep stop`: see and end what a harness has left running.

import { parseArgs } from 'node:util'
import { api } from '../api/api.ts'
import { UsageError, type Command } from './command.ts'

/** Names and arguments can hold anything, such as a sequence that the terminal would obey. */
function show(text: string): string {
  if (/^[^\s"\p{C}]+$/u.test(text)) return text
  const escape = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`
  return JSON.stringify(text).replace(/\p{C}/gu, escape)
}

export const list: Command = {
  usage: '[--json]',
  summary: 'Lists your named trees that are alive, or have ended within a day.',
  async run(args) {
    const { values } = parseArgs({ args, options: { json: { type: 'boolean' } } })
    const trees = await api.listNamed()
    const rows = [
      ['NAME', 'STATE', 'PID', 'STARTED', 'COMMAND'],
      ...trees.map(({ name, alive, pid, startedAt, argv }) => [
        show(name),
        alive ? 'alive' : 'ended',
        String(pid),
        new Date(startedAt).toISOString().replace(/\.\d+/, ''),
        argv.map(show).join(' '),
      ]),
    ]
    const widths = [0, 1, 2, 3].map((column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)))
    const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  '))
    console.log(values.json ? JSON.stringify(trees) : lines.join('\n'))
    return 0
  },
}

export const stop: Command = {
  usage: 'NAME',
  summary: 'Ends the tree of that name, and waits for the proof.',
  async run(args) {
    const [name, ...surplus] = parseArgs({ args, allowPositionals: true }).positionals
    if (name === undefined || surplus.length > 0) throw new UsageError('stop takes one name')
    const tree = await api.attach(name)
    if (tree === undefined) throw new Error(`no tree has the name ${show(name)}`)
    tree.terminate()
    await tree.waitForExit()
    const { exitCode, signal } = await tree.exited
    console.log(
      `${show(name)} is gone: ${signal ? `it was killed by ${signal}` : `it exited with code ${exitCode}`}`,
    )
    return 0
  },
}
