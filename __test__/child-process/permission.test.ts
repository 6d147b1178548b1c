// Under Node's permission model, with addons and child processes allowed.

import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { inHost, livingIn, nodes, repository, scratch, stage, startHost } from '../support/index.ts'

const scenarios = readFileSync(`${repository}__test__/fixtures/scenarios.mjs`, 'utf8')
const PARENT = 'cat /proc/$PPID/comm'

describe.for(nodes)('on $name', ({ name, path }) => {
  const isNode20 = name === 'node20' || (name === 'node' && process.version.startsWith('v20.'))
  const flags = [
    isNode20 ? '--experimental-permission' : '--permission',
    '--allow-addons',
    '--allow-child-process',
  ]

  test("each scenario gives Node's own result", { timeout: 60_000 }, async () => {
    const options = { path, flags: [...flags, '--allow-fs-read=*', '--allow-fs-write=*'], prelude: '' }
    const under = (module) => inHost(scenarios, { ...options, args: [module] })
    const expected = await under('node:child_process')
    expect(Object.keys(expected).length).toBeGreaterThan(30)
    expect(await under('spawnkeep')).toEqual(expected)
  })

  test.for([
    "import * as cp from 'spawnkeep'",
    "import 'spawnkeep/register'; import * as cp from 'node:child_process'",
  ])('everything is contained with access to the project alone: %s', async (prelude) => {
    const cwd = scratch()
    const { stdout, stderr } = await startHost(
      `
        import { promisify } from 'node:util'
        import { run } from 'spawnkeep'
        const args = ['-c', '${PARENT}']
        console.log(JSON.stringify([
          process.permission.has('fs.read', '/proc/self/maps'),
          (await run({ argv: ['sh', ...args] })).stdout,
          (await promisify(cp.exec)(args[1])).stdout,
          String(cp.spawnSync('sh', args).stdout),
          String(cp.execSync(args[1])),
          String(cp.execFileSync('sh', args)),
          cp.spawnSync("trap '' TERM; setsid sleep 40 & sleep 40", { shell: true, cwd: '${cwd}', timeout: 200, graceMs: 20 }).error.code,
        ]))`,
      { path, flags: [...flags, `--allow-fs-read=${stage}/*`], prelude },
    ).ended
    expect(stderr).not.toContain('not contained')
    expect(JSON.parse(stdout), stderr).toEqual([false, ...Array(5).fill('spawnkeep-keep\n'), 'ETIMEDOUT'])
    expect(livingIn(cwd)).toEqual([])
  })
})
