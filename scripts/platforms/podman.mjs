// Runs the checks against real containers, with no network: through the `docker` transport to a BusyBox
// far side whose /tmp is `noexec`, and with the host itself as a container's PID 1. It also tries the
// broker under Docker's default seccomp rules, which unlike Podman's refuse namespaces.
//
// Podman runs as an ordinary user, so it cannot touch this machine's cgroups or firewall.

import { chownSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { run, succeeds } from './shared/bench.mjs'
import { installProject } from './shared/cross.mjs'
import { install } from './shared/debian.mjs'
import { muslSystem, unpack } from './shared/guest.mjs'

const NOBODY = 65_534

const DOCKER_RULES = 'usr/share/gocode/src/github.com/docker/docker/profiles/seccomp/default.json'

const CLIENT = `#!/bin/sh
HOME=$(dirname "$0") && cd "$HOME" || exit
exec setpriv --reuid=${NOBODY} --regid=${NOBODY} --clear-groups env -i PATH="$PATH" HOME="$HOME" XDG_RUNTIME_DIR="$HOME" \\
  podman --log-level=error --runtime=runc --cgroup-manager=cgroupfs --events-backend=none \\
  --storage-driver=vfs --storage-opt=vfs.ignore_chown_errors=true "$@"
`

/** @param {import('./shared/bench.mjs').Bench} bench */
export async function test(bench) {
  install({ podman: 'podman', runc: 'runc' })
  const [system, project] = [muslSystem(bench), `${bench.folder}/project`]
  if (bench.wants('build')) {
    await installProject(bench, `${system}/project`, 'x86_64-unknown-linux-musl')
    await installProject(bench, project)
  }

  const home = mkdtempSync(join(tmpdir(), 'spawnkeep-podman-'))
  const podman = `${home}/podman`
  writeFileSync(podman, CLIENT, { mode: 0o755 })
  chownSync(home, NOBODY, NOBODY)
  const start = [podman, 'run', '--rm', '--network=none', '--env=PATH=/bin']
  try {
    run(['sh', '-c', 'tar --create --directory "$1" . | "$0" import - system', podman, system])
    if (bench.wants('far-side')) {
      const mounts = [
        '--read-only',
        '--read-only-tmpfs=false',
        '--tmpfs=/tmp:noexec',
        '--tmpfs=/var/tmp:exec,mode=1777',
      ]
      run([...start, ...mounts, '--detach', '--name=far', 'system', 'sleep', '900'])
      bench.tally.counted([process.execPath, `${project}/platforms/checks.mjs`, podman, 'far'])
      // No upload may be left in the folder that could not run it.
      if (bench.tally.step([podman, 'exec', 'far', 'sh', '-c', '! ls /tmp/*/* 2>/dev/null']))
        bench.tally.passed++
    }
    if (bench.wants('pid-1'))
      bench.tally.counted([...start, 'system', 'node', '/project/platforms/checks.mjs'])
    if (bench.wants('broker')) {
      const source = bench.cached('docker', 'trixie', (folder) =>
        unpack(folder, { suite: 'trixie', arch: 'amd64' }, ['golang-github-docker-docker-dev']),
      )
      copyFileSync(`${source}/${DOCKER_RULES}`, `${home}/rules.json`)
      // As Docker's root, and with no more rights than an ordinary user has.
      for (const rights of [[], ['--cap-drop=all']]) {
        const options = [`--security-opt=seccomp=${home}/rules.json`, ...rights]
        bench.tally.counted([...start, ...options, 'system', 'node', '/project/platforms/brokered.mjs'])
      }
    }
  } finally {
    succeeds([podman, 'rm', '--all', '--force', '--time=0'])
    // This ends the process that holds Podman's user namespace.
    succeeds([podman, 'system', 'migrate'])
    rmSync(home, { recursive: true, force: true })
  }
}
