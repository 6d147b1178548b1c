// Runs a test file as `nobody`, from the moment that its modules have loaded.

import { capabilities } from 'spawnkeep'
import { beforeAll } from 'vitest'

process.env.SPAWNKEEP_TEST_UNPRIVILEGED = '1'

beforeAll(async () => {
  await capabilities()
  process.chdir(process.env.SPAWNKEEP_TEST_ROOT)
  process.env.HOME = '/nonexistent'
  process.setgroups([])
  process.setgid(65_534)
  process.setuid(65_534)
})
