// Runs the tests of shells with PowerShell 7 for Linux in PATH, on the last build.

import { delimiter } from 'node:path'
import * as conda from './shared/conda.mjs'

const PACKAGE = 'powershell=7.6.6'

/** @param {import('./shared/bench.mjs').Bench} bench */
export function test(bench) {
  const folder = bench.cached('pwsh', PACKAGE, (into) => conda.install(`${into}/root`, [PACKAGE]))
  const env = {
    ...process.env,
    PATH: [process.env.PATH, `${folder}/root/bin`].join(delimiter),
    SPAWNKEEP_TEST_PWSH: `${folder}/root/bin/pwsh`,
    POWERSHELL_TELEMETRY_OPTOUT: '1',
    POWERSHELL_UPDATECHECK: 'Off',
  }
  const files = bench.filter.length > 0 ? bench.filter : ['__test__/shell/', '--testNamePattern=powershell']
  if (bench.wants('vitest')) bench.tally.vitest([process.execPath], ['--project=main', ...files], { env })
}
