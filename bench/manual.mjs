// The comparisons that the manual shows: those by which a user would choose, whoever wins them.

/** Each has the manual's words for the work, and then the row's own words and its peer. */
export const SHOWN = [
  ['`/bin/true`, from the call to its end', 'Node 24: `/bin/true`, piped, start to `done`', 'child_process'],
  ['The same', 'Node 24: `/bin/true`, piped, start to `done`', 'execa'],
  ['The same', 'Node 24: `/bin/true`, piped, start to `done`', 'Bun.spawn'],
  ['The same, through the drop-in', 'Node 24: the same, drop-in `spawn`', 'child_process'],
  [
    'The same, from a host that holds 1 GiB',
    'Node 24: `/bin/true` from a host holding 1 GiB',
    'child_process',
  ],
  ['How long a start blocks the event loop', 'Node 24: event loop blocked by `spawn(spec)`', 'child_process'],
  ['2,000 commands, 8 at a time', 'Node 24: 2,000 commands, 8 at a time', 'Bun.spawn'],
  ['Import and first command', 'Import plus first command, in a fresh process', 'execa'],
  ['The same', 'Import plus first command, in a fresh process', 'tinyexec'],
  [
    '512 MiB piped, on Node 20',
    'Node 20: 512 MiB from `dd`, piped, the first in a fresh process',
    'child_process',
  ],
  [
    'The same, on Node 24',
    'Node 24: 512 MiB from `dd`, piped, the first in a fresh process',
    'child_process',
  ],
  ['A terminal, from opening to exit', 'A terminal, open to exit', 'node-pty'],
  ['Coloured output onto a screen', 'The same through a terminal, onto a screen', '@xterm/headless'],
  ['A confined `true`', '`true` under `workspacePolicy`', 'bwrap --unshare-all'],
  ['The same', '`true` under `workspacePolicy`', 'sandbox-runtime'],
  ['The same, on the broker tier', '`true` under `workspacePolicy`, on the broker tier', 'namespaces'],
  [
    'A policy and a session, among 10,000 folders',
    'A policy and a session, in a repository of 10,000 folders',
    'git status',
  ],
  ['A later call of that session', 'A later call of that session', 'bash -c true'],
  ['An empty call of an unconfined session', 'Session: an empty call', '`bash -c true`'],
  ['Reading 4 kB through `session.files`', 'Files: reading 4 kB', 'a confined `cat`'],
  ['256 MiB piped over loopback ssh', 'Remote: 256 MiB piped over loopback ssh', 'ssh host cat'],
]
