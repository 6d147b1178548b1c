// Gives the tests of named trees a folder of their own, so that they never see the user's trees.

import { createHash } from 'node:crypto'
import { join } from 'node:path'
import { scratch } from './index.ts'

export const folder = join(scratch(), 'n')
process.env.SPAWNKEEP_NAMED_DIR = folder

export const recordOf = (name, parent = folder) =>
  join(parent, `${createHash('sha1').update(name).digest('hex').slice(0, 20)}.jsonl`)

let count = 0
export const newName = () => `tree ${++count}`
