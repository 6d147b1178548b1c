// What `waitFor` needs of a command.

import type { Command } from '../command/command.ts'
import type { Reader } from '../command/reader.ts'
import type { OutputFile } from '../protocol/wire.ts'

export interface Target extends Command {
  readonly collected: { stdout?: Reader; stderr?: Reader }
  readonly files: { stdout?: OutputFile; stderr?: OutputFile } | undefined
}
