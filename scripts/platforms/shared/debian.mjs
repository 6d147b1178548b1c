// Debian's packages, for this machine or in a folder. Both need root.

import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { run, succeeds } from './bench.mjs'

const APT = ['apt-get', '-qq', '-o', 'DPkg::Lock::Timeout=600']
const INSTALL = [...APT, 'install', '-y', '--no-install-recommends']
const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' }

/**
 * Installs those of the packages that this machine lacks.
 *
 * @param {Record<string, string>} packages By a command that each provides.
 */
export function install(packages) {
  const missing = Object.entries(packages).filter(([command]) => !succeeds(['which', command]))
  if (missing.length === 0) return
  run([...APT, 'update'], { env })
  run([...INSTALL, ...missing.map(([, name]) => name)], { env })
}

/**
 * Makes a minimal Debian system in `folder`, to be entered with `chroot`.
 *
 * @param {string} folder
 * @param {string} suite
 * @param {string[]} packages
 * @param {Record<string, string>} [pins] The versions to take while the mirror has them, by source package.
 */
export function bootstrap(folder, suite, packages, pins = {}) {
  install({ debootstrap: 'debootstrap' })
  // In a mount namespace of its own, so that an interrupted run leaves nothing mounted.
  run(['unshare', '--mount', 'debootstrap', '--variant=minbase', suite, folder, ...mirror()], { env })
  for (const [name, version] of Object.entries(pins))
    writeFileSync(
      `${folder}/etc/apt/preferences.d/${name}`,
      `Package: src:${name}\nPin: version ${version}\nPin-Priority: 1001\n`,
    )
  run(['chroot', folder, ...INSTALL, ...packages], { env })
  run(['chroot', folder, 'apt-get', 'clean'], { env })
}

/** The mirror that this machine uses, if it runs Debian. Otherwise debootstrap picks one. */
export function mirror() {
  const sources = '/etc/apt/sources.list.d/debian.sources'
  return (existsSync(sources) && /^URIs:\s*(\S+)/m.exec(readFileSync(sources, 'utf8'))?.slice(1)) || []
}
