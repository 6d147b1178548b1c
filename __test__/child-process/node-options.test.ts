// The manual's recipe for turning spawnkeep on in a whole project.

import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { emptied, reapAfterTest, repository, scratch, write } from '../support/index.ts'
import { project } from '../support/runners.ts'

const [recipe] = /^export NODE_OPTIONS=.*\nnpm run dev$/m.exec(
  readFileSync(`${repository}docs/migration.md`, 'utf8'),
)

test('it reaches a Node process outside the project, and `nohup … &` ends with npm', async () => {
  const away = scratch()
  reapAfterTest(away)
  const parent = write(
    away,
    'parent.cjs',
    "process.stdout.write(require('child_process').execSync('cat /proc/$PPID/comm'))",
  )
  const server = "nohup sh -c ': >up; exec sleep 40' >/dev/null 2>&1 & until [ -e up ]; do sleep .01; done"
  const dev = `cd / && node ${parent} && cd ${away} && { ${server}; }`
  const cwd = project({ 'package.json': JSON.stringify({ scripts: { dev } }) })
  const env = {
    PATH: process.env.PATH,
    HOME: cwd,
    npm_config_loglevel: 'silent',
    npm_config_update_notifier: 'false',
  }
  expect(spawnSync('sh', ['-c', recipe], { cwd, env, encoding: 'utf8', timeout: 25_000 })).toMatchObject({
    status: 0,
    stdout: 'spawnkeep-keep\n',
  })
  await emptied(away)
})
