// A real sshd on loopback, with keys of its own.

import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'

const SSHD = '/usr/sbin/sshd'

export const hasSshd = existsSync(SSHD)

export async function startSshd(dir) {
  const probe = createServer().listen(0, '127.0.0.1')
  await once(probe, 'listening')
  const { port } = probe.address()
  await once(probe.close(), 'close')
  for (const key of ['host', 'user'])
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', `${dir}/${key}`])
  if (process.getuid() === 0) mkdirSync('/run/sshd', { recursive: true })
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${dir}/host`,
    `AuthorizedKeysFile ${dir}/user.pub`,
    `SetEnv XDG_CACHE_HOME=${dir} HOME=${dir}`,
    'PidFile none',
    'StrictModes no',
    'PasswordAuthentication no',
    'KbdInteractiveAuthentication no',
    // Without PAM, sshd turns away an account whose password is locked.
    `UsePAM ${process.getuid() === 0 ? 'yes' : 'no'}`,
  ]
  writeFileSync(`${dir}/config`, settings.join('\n'))
  const server = spawn('timeout', ['900', SSHD, '-D', '-e', '-f', `${dir}/config`], {
    stdio: ['ignore', 'ignore', 'pipe'],
  })
  let log = ''
  await new Promise((resolve, reject) => {
    server.stderr.on('data', (chunk) => (log += chunk).includes('listening') && resolve())
    server.on('exit', () => reject(new Error(log)))
  })
  const options = {
    StrictHostKeyChecking: 'no',
    UserKnownHostsFile: `${dir}/known`,
    IdentitiesOnly: 'yes',
    LogLevel: 'ERROR',
  }
  return {
    /** For `ssh('127.0.0.1', …)`. */
    client: { port, identity: `${dir}/user`, options, args: ['-F', '/dev/null'] },
    async stop() {
      server.kill()
      await once(server, 'exit')
      server.stderr.destroy()
    },
  }
}
