import { defineConfig } from 'vitest/config'

/** On the tier that macOS has, Linux runs only what macOS runs. */
const runsEverything = process.platform === 'linux' && process.env.SPAWNKEEP_CONTAINMENT !== 'process-group'
const isWindows = process.platform === 'win32'

const shared = {
  pool: 'forks',
  testTimeout: isWindows ? 60_000 : 30_000,
  hookTimeout: 30_000,
  // The tests run the build as it is shipped, without transforming it.
  server: { deps: { external: [/\/dist\//] } },
}

/** What must also hold without privileges. */
const core = [
  'conformance/local',
  'host/host',
  'starting/identity',
  'termination/keeper',
  'confinement/*',
].map((name) => `__test__/${name}.test.ts`)

/** The files that need nothing of Linux. They are all that runs on macOS and Windows. */
const portable = [
  'conformance/local',
  'child-process/differential',
  'package/doctor',
  'remote/frames',
  'shell/powershell',
  'shell/session-portable',
  'named/attach',
  'windows/*',
].map((name) => `__test__/${name}.test.ts`)

export default defineConfig({
  test: {
    globalSetup: '__test__/support/stage.ts',
    // Many tests mostly wait, for a grace or a timeout, so two workers would leave two cores half idle.
    maxWorkers: isWindows ? 2 : 4,
    projects: [
      {
        test: {
          ...shared,
          name: 'main',
          include: runsEverything ? ['__test__/**/*.test.ts'] : portable,
          exclude: ['**/node_modules/**', ...(isWindows ? [] : ['__test__/windows/**'])],
        },
      },
      ...(runsEverything && process.getuid() === 0
        ? [
            {
              test: {
                ...shared,
                name: 'unprivileged',
                include: core,
                setupFiles: '__test__/support/unprivileged.ts',
              },
            },
          ]
        : []),
    ],
  },
})
