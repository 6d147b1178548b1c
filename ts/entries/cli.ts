// The `spawnkeep` command. It only finds the part that the first argument names.

import { UsageError, type Command } from '../cli/command.ts'
import { doctor } from '../cli/doctor/index.ts'
import { list, stop } from '../cli/named.ts'
import { messageOf } from '../protocol/errors.ts'

const COMMANDS = new Map<string, Command>([
  ['doctor', doctor],
  ['list', list],
  ['stop', stop],
])

const HELP = [...COMMANDS]
  .map(([name, { usage, summary }]) => `spawnkeep ${name} ${usage}`.trimEnd() + `\n    ${summary}`)
  .join('\n')

async function main([name = '', ...args]: string[]): Promise<number> {
  if (name === 'help' || [name, args[0]].some((word) => word === '--help' || word === '-h')) {
    console.log(HELP)
    return 0
  }
  try {
    const command = COMMANDS.get(name)
    if (command === undefined) throw new UsageError(name ? `there is no command '${name}'` : 'name a command')
    return await command.run(args)
  } catch (error) {
    const isMisused =
      error instanceof UsageError || String((error as { code?: unknown }).code).startsWith('ERR_PARSE_ARGS')
    console.error(`spawnkeep: ${messageOf(error)}${isMisused ? `\n\n${HELP}` : ''}`)
    return isMisused ? 2 : 1
  }
}

void main(process.argv.slice(2)).then((code) => (process.exitCode = code))
