// Where the record of a named tree is.

import { createHash } from 'node:crypto'
import { join } from 'node:path'

export const recordIn = (folder, name) =>
  join(folder, `${createHash('sha1').update(name).digest('hex').slice(0, 20)}.jsonl`)
