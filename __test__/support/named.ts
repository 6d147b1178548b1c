// Gives the tests of named trees a folder of their own, so that they never see the user's trees.

import { join } from 'node:path'
import { scratch } from './index.ts'
import { recordIn } from './records.mjs'

export const folder = join(scratch(), 'n')
process.env.SPAWNKEEP_NAMED_DIR = folder

export const recordOf = (name) => recordIn(folder, name)

let count = 0
export const newName = () => `tree ${++count}`
