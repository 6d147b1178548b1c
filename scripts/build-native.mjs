import { execFileSync } from 'node:child_process'
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { executableName, TARGETS } from './targets.mjs'

/** What cargo calls the executable and the addon, on each system. */
const FILES = {
  linux: ['spawnkeep-keeper', 'libspawnkeep.so'],
  darwin: ['spawnkeep-keeper', 'libspawnkeep.dylib'],
  win32: ['spawnkeep-keeper.exe', 'spawnkeep.dll'],
}

/** The oldest glibc that a released addon runs on. It is that of RHEL 7, and the oldest that Rust supports. */
export const GLIBC_FLOOR = '2.17'

/**
 * Builds the static executable, and then the addon that embeds it.
 *
 * @param {string} [target] Rust's name for the platform; by default, this one.
 * @param {{ portable?: boolean, quick?: boolean, into?: string, env?: NodeJS.ProcessEnv }} [options]
 */
export function buildNative(
  target = execFileSync('rustc', ['--print', 'host-tuple'], { encoding: 'utf8' }).trim(),
  { portable = false, quick = false, into = 'native', env = process.env } = {},
) {
  if (!(target in TARGETS))
    return console.error(`spawnkeep has no addon for ${target}; building the JavaScript alone`)
  const { triple, machine } = TARGETS[target]
  const system = /** @type {keyof typeof FILES} */ (machine.split('-')[0])
  const withZig = portable && system !== 'win32'
  const keeperTarget = withZig ? target.replace(/-gnu$/, '-musl') : target
  const output = resolve(env.CARGO_TARGET_DIR ?? 'target')
  const [keeperProfile, addonProfile] = quick ? ['quick-keeper', 'quick'] : ['keeper', 'release']
  const keeper = join(output, keeperTarget, keeperProfile, FILES[system][0])

  // Cargo reads only one source of flags, so the caller's are carried over into ours.
  const given =
    env.RUSTFLAGS ?? env[`CARGO_TARGET_${target.toUpperCase().replaceAll('-', '_')}_RUSTFLAGS`] ?? ''
  // Paths of the builder's home would otherwise end up in panic messages.
  const remap = `--remap-path-prefix=${env.CARGO_HOME ?? join(homedir(), '.cargo')}=cargo`
  // Before Rust 1.98, stripping can misalign a library, which macOS 27 then refuses to load.
  const unstripped = system === 'darwin' && { CARGO_PROFILE_RELEASE_STRIP: 'none' }
  /** @type {(args: string[], isStatic: boolean, more?: NodeJS.ProcessEnv) => unknown} */
  const cargo = (args, isStatic, more) => {
    // For musl the default is static, and a static library cannot be loaded.
    const linkage = isStatic
      ? '-Ctarget-feature=+crt-static'
      : triple.endsWith('musl') && '-Ctarget-feature=-crt-static'
    // Zig brings musl's start-up code, which a standard library that was built from source lacks.
    const flags = [...given.split(' '), remap, linkage, withZig && isStatic && '-Clink-self-contained=no']
    return execFileSync('cargo', [withZig ? 'zigbuild' : 'build', '--locked', ...args], {
      stdio: ['ignore', 2, 2],
      // In this form, a flag can hold a space, as the path of a home may.
      env: { ...env, ...unstripped, ...more, CARGO_ENCODED_RUSTFLAGS: flags.filter(Boolean).join('\x1f') },
    })
  }

  // Not every Windows has Microsoft's C runtime, so it is linked in. A cross-build has none to link.
  const withWindowsRuntime = system === 'win32' && process.platform === 'win32'
  const addonTarget = withZig && target.endsWith('-gnu') ? `${target}.${GLIBC_FLOOR}` : target
  cargo(
    ['--target', keeperTarget, '--package', 'spawnkeep-cli', '--profile', keeperProfile],
    system === 'linux' || withWindowsRuntime,
  )
  cargo(['--target', addonTarget, '--package', 'spawnkeep', '--profile', addonProfile], withWindowsRuntime, {
    SPAWNKEEP_EMBED: keeper,
  })
  mkdirSync(into, { recursive: true })
  install(keeper, join(into, executableName(machine)))
  install(join(output, target, addonProfile, FILES[system][1]), join(into, `spawnkeep.${triple}.node`))
}

/**
 * By renaming, since a running process may have the old file mapped.
 *
 * @param {string} from
 * @param {string} to
 */
function install(from, to) {
  if (existsSync(to) && readFileSync(to).equals(readFileSync(from))) return
  copyFileSync(from, `${to}.new`)
  renameSync(`${to}.new`, to)
}
