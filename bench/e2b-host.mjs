// Pipes 1 GiB through the E2B SDK, and prints how much of it is missing and how much this process grew.

import { createRuntime } from 'spawnkeep'
import { e2b } from 'spawnkeep/remote'
import { sandboxAt } from '../__test__/support/e2b-server.mjs'
import { growthDuring } from './measure.mjs'

const runtime = createRuntime({ transport: e2b(await sandboxAt(process.argv[2])) })
await runtime.run({ argv: ['true'] })
let missing = 2 ** 30
const growth = await growthDuring(async () => {
  for await (const chunk of runtime.spawn({ argv: ['head', '-c', '1G', '/dev/zero'] }).stdout)
    missing -= chunk.length
})
await runtime.dispose()
console.log(JSON.stringify({ missing, growth }))
