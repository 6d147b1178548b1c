// Runs tests in a QEMU guest, on the kernel of a release of Debian.
//
// The guest has no network. It sees this machine's files read-only, under a layer in its own memory.

import { mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { Bench, run } from './bench.mjs'
import { bootstrap } from './debian.mjs'
import { busybox, unpack } from './guest.mjs'

/** What it takes to mount this machine's files and to ask about sockets, each after those that it needs. A kernel may have some built in. */
const MODULES =
  'virtio virtio_ring virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs fscache 9pnet 9pnet_virtio 9p overlay inet_diag tcp_diag unix_diag'

const MACHINE = `-accel tcg -cpu max -m 4096 -nic none -vga none -nographic -no-reboot
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap`

const INIT = `#!/bin/sh
export PATH=/bin
mount -t proc proc /proc; mount -t devtmpfs dev /dev
for name in ${MODULES}; do [ -e /modules/$name.ko ] && busybox insmod /modules/$name.ko; done
mkdir /host /layer /new
mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose host /host
mount -t tmpfs layer /layer; mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /new
mount -t proc proc /new/proc; mount -t sysfs sys /new/sys; mount -t devtmpfs dev /new/dev
mkdir /new/dev/pts /new/dev/shm; mount -t devpts -o ptmxmode=666 devpts /new/dev/pts
for folder in tmp run dev/shm; do mount -t tmpfs tmpfs /new/$folder; done
busybox ln -s /proc/self/fd /new/dev/fd
busybox ln -s fd/0 /new/dev/stdin; busybox ln -s fd/1 /new/dev/stdout; busybox ln -s fd/2 /new/dev/stderr
busybox ip link set lo up
busybox cp /bin/busybox /guest.mjs /new/run/
exec busybox switch_root /new /run/busybox sh -c '/run/busybox setsid "$0" /run/guest.mjs </dev/null 2>&1 | cat; /run/busybox poweroff -f' "$(cat /node)"
`

/** @type {(filter: string[], settings: Record<string, number>) => string} */
const guestScript = (filter, settings) => `import { writeFileSync } from 'node:fs'
import { release } from 'node:os'
const { cwd, env, filter, settings } = ${JSON.stringify({ cwd: process.cwd(), env: { PATH: `${dirname(process.execPath)}:/usr/sbin:/usr/bin`, HOME: '/root', NO_COLOR: '1', SPAWNKEEP_TEST_GUEST: '1' }, filter, settings })}
for (const [name, value] of Object.entries(settings)) writeFileSync('/proc/sys/' + name, String(value))
process.chdir(cwd)
Object.assign(process.env, env)
console.log(release(), (await (await import(cwd + '/dist/index.mjs')).capabilities()).confine)
const tally = new (await import(cwd + '/scripts/tally.mjs')).Tally()
tally.vitest([process.execPath], ['--testTimeout=300000', '--hookTimeout=300000', '--maxWorkers=1', ...filter])
tally.finish()
`

/**
 * @param {Bench} bench
 * @param {string} suite The release whose kernel the guest has.
 * @param {string[]} tests The arguments for vitest, unless the bench has a filter.
 * @param {Record<string, number>} [settings] The guest's own kernel settings, by their paths in /proc/sys.
 */
export function testInGuest(bench, suite, tests, settings = {}) {
  // QEMU is kept in a folder of its own, since installing it can remove the machine's other QEMU packages.
  const qemu = new Bench('qemu', bench.tally, {}).cached('qemu', 'trixie', (folder) =>
    bootstrap(folder, 'trixie', ['qemu-system-x86']),
  )
  const kernel = bench.cached('kernel', suite, (folder) =>
    unpack(folder, { suite, arch: 'amd64' }, ['linux-image-amd64']),
  )
  const system = bench.cached('system', MODULES, (folder) => {
    busybox(folder, 'amd64', [])
    mkdirSync(`${folder}/modules`)
    for (const name of MODULES.split(' ')) {
      const found = run(['find', kernel, '-name', `${name}.ko*`])
      if (found) run(['sh', '-c', 'xzcat --force "$0" >"$1"', found, `${folder}/modules/${name}.ko`])
    }
  })
  if (bench.wants('build') && !bench.tally.step(['npm', 'run', 'build'])) return
  if (!bench.wants('tests')) return

  writeFileSync(`${system}/init`, INIT, { mode: 0o755 })
  writeFileSync(`${system}/node`, process.execPath)
  writeFileSync(`${system}/guest.mjs`, guestScript(bench.filter.length > 0 ? bench.filter : tests, settings))
  const initrd = `${bench.folder}/initrd`
  run(['sh', '-c', 'find . | usr/bin/busybox cpio -o -H newc >"$0"', initrd], { cwd: system })

  // It runs with its own libraries, but outside a chroot, so that it can share this machine's files.
  const libraries = `${qemu}/usr/lib/x86_64-linux-gnu`
  const image = readdirSync(`${kernel}/boot`).find((name) => name.startsWith('vmlinuz'))
  const program = [
    `${libraries}/ld-linux-x86-64.so.2`,
    '--library-path',
    libraries,
    `${qemu}/usr/bin/qemu-system-x86_64`,
  ]
  const firmware = ['qemu', 'seabios'].flatMap((name) => ['-L', `${qemu}/usr/share/${name}`])
  const machine = MACHINE.split(/\s+/)
  const boot = [
    '-kernel',
    `${kernel}/boot/${image}`,
    '-initrd',
    initrd,
    '-append',
    'console=ttyS0 quiet panic=-1',
  ]
  bench.tally.counted([
    'timeout',
    '7200',
    'env',
    `QEMU_MODULE_DIR=${libraries}/qemu`,
    ...program,
    ...firmware,
    ...machine,
    ...boot,
  ])
}
