// `workspacePolicy`, and what stays the same for a command under it.

import { once } from 'node:events'
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, readlinkSync, rmSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import {
  capabilities,
  createConfinement,
  createJobs,
  execSync,
  run,
  spawn,
  spawnTerminal,
  workspacePolicy,
} from 'spawnkeep'
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { folderWith, git, GIT_ENV, isBrokered, workspace } from '../support/confinement.ts'
import {
  bash,
  descendants,
  eventually,
  failureOf,
  inHost,
  isRoot,
  livingIn,
  ownRuntime,
  scratch,
  sleepersIn,
} from '../support/index.ts'

let can, shared
beforeEach(async ({ skip }) => {
  skip(!(can ??= (await capabilities()).confine).privateNetwork && !process.env.CI)
  const cwd = shared?.cwd ?? workspace()
  shared ??= { cwd, confine: await workspacePolicy(cwd), env: GIT_ENV }
})

const inside = (script, spec) => run({ argv: bash(script), ...shared, ...spec })

test('no secret is shown, and nothing that git would run can be changed', async () => {
  const [cwd, HOME] = [
    workspace(),
    folderWith({ '.ssh/id_ed25519': 'key', '.config/gh/hosts.yml': 'token', notes: 'notes' }),
  ]
  folderWith({ '.env.production': 'SECRET=2' }, cwd)
  const runtime = ownRuntime({ defaults: { cwd, env: { HOME } } })
  const policy = await runtime.workspacePolicy('.')
  const script = `cat .env .env.production .env.example ~/.ssh/id_ed25519 ~/.config/gh/hosts.yml ~/notes
    echo x >.git/hooks/pre-commit || echo x >.git/commondir || mv .git old || touch ~/new || echo ' refused'`
  expect((await runtime.run({ argv: bash(script), confine: policy })).stdout).toBe('EXAMPLE=1\n refused\n')
  expect(policy).toEqual(JSON.parse(JSON.stringify(policy)))
  expect([policy.network, policy.tmp, 'sockets' in policy, 'signals' in policy]).toEqual([
    {},
    isBrokered ? 'folder' : 'private',
    can.sockets,
    can.signals,
  ])
})

test.for([
  [
    'git',
    'echo new >new; sed -i s/one/two/ a.txt; git status --short | grep -q "M a.txt" && git diff | grep -q +two && echo ok',
  ],
  ['zsh', "zsh -fc 'cat <<END\nok\nEND'"],
  ['mktemp', 'file=$(mktemp) && head -c 9 /dev/zero /dev/urandom >"$file" && echo ok'],
  ['python3', `python3 -c 'import multiprocessing, os; multiprocessing.Lock(); os.openpty(); print("ok")'`],
  [
    'java',
    `echo 'class T { public static void main(String[] a) throws Exception { java.io.File.createTempFile("abc", null); System.out.println("ok"); } }' >T.java && java T.java`,
  ],
])('%s works', async ([tool, script], { skip }) => {
  skip((await inside(`command -v ${tool}`)).exitCode !== 0 || (tool === 'java' && !isRoot()))
  expect(await inside(script)).toMatchObject({
    stdout: 'ok\n',
    stderr: expect.stringMatching(/^(Picked up JAVA_TOOL_OPTIONS.*\n)?$/),
  })
})

test.for(['a repository', 'a worktree', 'a subfolder'])(
  "in %s, git: 'commit' allows a commit and no hook",
  async (kind) => {
    // The other workspaces are under /tmp, where they are mounted differently.
    const main = workspace(mkdtempSync('/var/tmp/sk-test-'))
    onTestFinished(() => rmSync(main, { recursive: true }))
    const cwd = {
      'a repository': main,
      'a worktree': `${scratch()}/it's a -tree`,
      'a subfolder': `${main}/sub`,
    }[kind]
    if (kind === 'a worktree') git(main, 'worktree', 'add', '--quiet', '-b', 'side', cwd)
    if (kind === 'a subfolder') mkdirSync(cwd)
    const script = `echo new >new; git status --short new; git add new && git commit -qm second; echo $?
    common=$(git rev-parse --git-common-dir); touch "$common/hooks/pre-commit" || git config a.b c || rm .git || echo refused`
    const under = async (access) =>
      (await inside(script, { cwd, confine: await workspacePolicy(cwd, { git: access }) })).stdout
    expect([await under('read'), await under('commit')]).toEqual([
      '?? new\n128\nrefused\n',
      '?? new\n0\nrefused\n',
    ])
    expect(git(cwd, 'log', '--format=%s')).toBe('second\nfirst\n')
  },
)

test('a folder that is no repository has its secrets hidden, but neither a folder of such a name nor an example', async () => {
  const cwd = folderWith({ '.env/activate': 'venv', '.env.example': 'x', '.env.local': 'secret' })
  expect(
    (await inside('cat .env/activate .env.example .env.local', { cwd, confine: await workspacePolicy(cwd) }))
      .stdout,
  ).toBe('venvx')
})

test('a missing root and a bad option are refused', async () => {
  expect(await failureOf(workspacePolicy('/no/such'))).toMatchObject({ code: 'ENOENT', path: '/no/such' })
  await expect(workspacePolicy('.', { git: 'push' })).rejects.toThrow('options.git must be one of')
  await expect(workspacePolicy('.', { network: { domains: ['*'] } })).rejects.toThrow(
    'options.network.domains[0]',
  )
})

describe('nothing else changes', () => {
  test('the pid, the grace and the proof', async () => {
    const script = 'trap "sleep 0.05; echo saved; exit 3" TERM; setsid sleep 25 & echo $$; wait'
    const handle = spawn({ argv: bash(script), ...shared, stdio: { stdout: { maxBytes: 99 } } })
    await sleepersIn(shared.cwd, 1)
    await handle.waitFor({ output: '\n' })
    expect(await handle.processes()).toHaveLength(2)
    await handle[Symbol.asyncDispose]()
    expect([(await handle.done).exitCode, handle.collected.stdout.snapshot().text]).toEqual([
      3,
      `${handle.pid}\nsaved\n`,
    ])
    expect(livingIn(shared.cwd)).toEqual([])
  })

  test('a terminal and a job', async () => {
    const terminal = await spawnTerminal({
      argv: bash('stty size </dev/tty; echo x >$(tty)'),
      ...shared,
      rows: 5,
      cols: 9,
    })
    expect(await text(terminal.output)).toBe('5 9\r\nx\r\n')
    const jobs = createJobs()
    onTestFinished(() => jobs.shutdown())
    const id = jobs.start('me', { argv: bash('echo "[$(cat .env)]"'), ...shared })
    expect((await jobs.poll('me', id, { until: /\[(.*)\]/, waitMs: 20_000 })).match[1]).toBe('')
  })

  test('the child_process functions, whose children dispose ends too', async () => {
    const confine = await createConfinement(shared.confine)
    const options = { cwd: shared.cwd, confine, encoding: 'utf8' }
    execSync('echo note >$TMPDIR/note', options)
    expect(execSync('cat .env $TMPDIR/note', options)).toBe('note\n')
    const child = spawn('sleep', ['25'], options)
    const [exit] = await Promise.all([once(child, 'exit'), confine.dispose()])
    expect(exit).toEqual([null, 'SIGTERM'])
  })

  test('limits', async () => {
    const limited = { limits: { openFiles: 8 }, nice: 5, oomScoreAdj: 500 }
    expect((await inside('ulimit -n; nice; cat /proc/self/oom_score_adj', limited)).stdout).toMatch(
      /^8\n\d+\n500\n$/,
    )
    expect((await inside('sleep 25 & sleep 25 & wait', { treeLimits: { processes: 2 } })).endedBy).toBe(
      'processes',
    )
  })

  test('another user, and the error for a path that this user cannot reach', async ({ skip }) => {
    skip(!isRoot())
    const { stdout } = await inside(
      'id -un; cat .env; stat -c %U /etc/passwd; touch mine $TMPDIR/mine && echo ok',
      { user: 'nobody' },
    )
    expect(stdout).toBe('nobody\nroot\nok\n')
    const closed = folderWith({ 'work/file': '' })
    chmodSync(closed, 0o700)
    // Under the broker a command opens no place beforehand, and so learns of this only when it goes there.
    const policies = isBrokered ? [] : [await workspacePolicy(`${closed}/work`)]
    for (const confine of [...policies, { write: [`${closed}/work`] }]) {
      const error = await failureOf(inside(':', { cwd: '/', user: 'nobody', confine }))
      expect(error).toMatchObject({
        code: 'EACCES',
        path: `${closed}/work`,
        message: expect.stringContaining(closed),
      })
    }
  })
})

/** Under the broker all wardens are in one namespace, and the newest is meant. */
const wardenOf = (pid) =>
  descendants()
    .toSorted((one, other) => other.pid - one.pid)
    .find(
      (each) =>
        each.name === 'spawnkeep-ward' &&
        existsSync(`/proc/${each.pid}/ns/mnt`) &&
        readlinkSync(`/proc/${each.pid}/ns/mnt`) === readlinkSync(`/proc/${pid}/ns/mnt`),
    )

test("no helper is left after the tree, and the machine's mounts never change", async () => {
  const before = readFileSync('/proc/self/mountinfo', 'utf8')
  const handle = spawn({
    argv: ['sleep', '25'],
    ...shared,
    confine: { ...shared.confine, network: { domains: [] } },
  })
  const warden = wardenOf(await handle.started)
  const helpers = [warden, ...descendants(warden.pid)]
  expect([helpers.length, readFileSync('/proc/self/mountinfo', 'utf8')]).toEqual([2, before])
  await handle[Symbol.asyncDispose]()
  await eventually(() => expect(helpers.filter(({ pid }) => existsSync(`/proc/${pid}`))).toEqual([]))
})

test('a tree whose warden is killed is killed too, since nothing would mend its mounts', async () => {
  const handle = spawn({ argv: ['sleep', '25'], ...shared })
  process.kill(wardenOf(await handle.started).pid, 'SIGKILL')
  await expect(handle.done).rejects.toMatchObject({ code: 'KEEPER_LOST' })
  expect([await handle.waitForExit(), handle.endedBy]).toEqual([true, 'lost'])
})

test("after the host's priority has changed, a session's call has it, and can still stop an earlier call's server", async () => {
  const script = `import { getPriority, setPriority } from 'node:os'
    const session = await sk.createShellSession({ confine: await sk.workspacePolicy('.') })
    await session.run('sleep 25 >/dev/null 2>&1 & server=$!')
    setPriority(Math.min(getPriority() + 1, 19))
    const { stdout } = await session.run('kill $server && nice')
    console.log(JSON.stringify(stdout === getPriority() + '\\n'))
    await session.dispose()`
  expect(await inHost(script)).toBe(true)
})
