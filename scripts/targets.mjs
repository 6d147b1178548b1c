/**
 * The platforms that have binaries, by Rust's name for each.
 * `triple` names the addon and the folder in npm/; `machine` names the executable.
 *
 * @type {Record<string, { triple: string, machine: string }>}
 */
export const TARGETS = {
  'x86_64-unknown-linux-gnu': { triple: 'linux-x64-gnu', machine: 'linux-x64' },
  'aarch64-unknown-linux-gnu': { triple: 'linux-arm64-gnu', machine: 'linux-arm64' },
  'x86_64-unknown-linux-musl': { triple: 'linux-x64-musl', machine: 'linux-x64' },
  'aarch64-unknown-linux-musl': { triple: 'linux-arm64-musl', machine: 'linux-arm64' },
  'aarch64-apple-darwin': { triple: 'darwin-arm64', machine: 'darwin-arm64' },
  'x86_64-apple-darwin': { triple: 'darwin-x64', machine: 'darwin-x64' },
  'x86_64-pc-windows-msvc': { triple: 'win32-x64-msvc', machine: 'win32-x64' },
  'aarch64-pc-windows-msvc': { triple: 'win32-arm64-msvc', machine: 'win32-arm64' },
}

/** @type {(machine: string) => string} */
export const executableName = (machine) =>
  `spawnkeep-keeper.${machine}${machine.startsWith('win32') ? '.exe' : ''}`
