import { execFileSync } from 'node:child_process'
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { TARGETS } from './targets.mjs'

/**
 * Builds the static executable, and then the addon that embeds it.
 *
 * @param {string} [target] Rust's name for the platform; by default, this one.
 */
export function buildNative(
  target = execFileSync('rustc', ['--print', 'host-tuple'], { encoding: 'utf8' }).trim(),
) {
  if (!(target in TARGETS))
    return console.error(`spawnkeep has no addon for ${target}; building the JavaScript alone`)
  const { triple, machine } = TARGETS[target]
  const isLinux = machine.startsWith('linux')
  const output = resolve(process.env.CARGO_TARGET_DIR ?? 'target', target)
  const keeper = join(output, 'keeper', 'spawnkeep-keeper')
  // Paths of the builder's home would otherwise end up in panic messages.
  const flags = `${process.env.RUSTFLAGS ?? ''} --remap-path-prefix=${process.env.CARGO_HOME ?? `${process.env.HOME}/.cargo`}=cargo`
  /** @type {(args: string[], env: Record<string, string>) => unknown} */
  const cargo = (args, env) =>
    execFileSync('cargo', ['build', '--locked', '--target', target, ...args], {
      stdio: ['ignore', 2, 2],
      env: { ...process.env, ...env },
    })

  cargo(['--package', 'spawnkeep-cli', '--profile', 'keeper'], {
    RUSTFLAGS: isLinux ? `${flags} -C target-feature=+crt-static` : flags,
  })
  cargo(['--package', 'spawnkeep', '--release'], { RUSTFLAGS: flags, SPAWNKEEP_EMBED: keeper })
  mkdirSync('native', { recursive: true })
  install(keeper, `native/spawnkeep-keeper.${machine}`)
  install(
    join(output, 'release', `libspawnkeep.${isLinux ? 'so' : 'dylib'}`),
    `native/spawnkeep.${triple}.node`,
  )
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
