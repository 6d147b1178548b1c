import { defineConfig } from 'vitest/config'
import { hasSshd } from './__test__/support/sshd.mjs'

/** On the tier that macOS has, Linux runs only what macOS runs. */
const runsEverything = process.platform === 'linux' && process.env.SPAWNKEEP_CONTAINMENT !== 'process-group'
const isWindows = process.platform === 'win32'

const shared = {
  pool: 'forks',
  testTimeout: isWindows ? 60_000 : 30_000,
  // Hooks make and remove whole folders, which takes as long as a busy disk likes.
  hookTimeout: 180_000,
  // The tests run the build as it is shipped, without transforming it.
  server: { deps: { external: [/\/dist\//] } },
}

/** What must also hold without privileges. */
const core = [
  'conformance/**/*',
  'host/host',
  'starting/identity',
  'termination/keeper',
  'confinement/**/*',
].map((name) => `__test__/${name}.test.ts`)

/** What must also hold where the broker stands in for namespaces. */
const brokered = [
  'confinement/{day,day.slow,files,gateway,histories,network,policy,workspace,worktrees}',
  'conformance/linux/*confinement*',
].map((name) => `__test__/${name}.test.ts`)

/** The files that need nothing of Linux. They are all that runs on macOS and Windows. */
const portable = [
  'conformance/*',
  'child-process/differential',
  'files/portable',
  'package/doctor',
  'remote/frames',
  'shell/batch',
  'shell/powershell',
  'shell/session-portable',
  'named/attach',
  'windows/*',
].map((name) => `__test__/${name}.test.ts`)

const SLOW = '__test__/**/*.slow.test.ts'

/** @type {(name: string, include: string[], more?: object) => object} */
const project = (name, include, more) => ({
  test: {
    ...shared,
    name,
    include,
    exclude: ['**/node_modules/**', SLOW, ...(isWindows ? [] : ['__test__/windows/**'])],
    ...more,
  },
})

/** The conformance suite, through one transport. */
const farSide = (/** @type {string} */ name) =>
  project(name, ['__test__/conformance/**/*.test.ts'], { env: { SPAWNKEEP_TEST_PLACE: name } })

// `npm test` runs `main` and `sh`, and `npm run test:all` the others too.
export default defineConfig({
  test: {
    globalSetup: '__test__/support/stage.ts',
    // Many tests mostly wait, for a grace or a timeout, so two workers would leave two cores half idle.
    maxWorkers: isWindows ? 2 : 4,
    projects: runsEverything
      ? [
          project('main', ['__test__/**/*.test.ts']),
          farSide('sh'),
          farSide('e2b'),
          // CI never skips these: there, a missing sshd is a failure.
          ...(hasSshd || process.env.CI ? [farSide('ssh')] : []),
          project('broker', brokered, {
            exclude: ['**/node_modules/**'],
            env: { SPAWNKEEP_CONFINEMENT: 'broker' },
          }),
          project('slow', [SLOW], { exclude: ['**/node_modules/**'] }),
          ...(process.getuid() === 0
            ? [project('unprivileged', core, { setupFiles: '__test__/support/unprivileged.ts' })]
            : []),
        ]
      : [project('main', portable)],
  },
})
