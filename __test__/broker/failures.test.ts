// The broker never fails open, and never holds up anything but its own tree's calls.

import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { shellTool } from '../../examples/shell-tool.mjs'
import { compiled, describeBroker, landlockVersion } from '../support/broker.ts'
import { blockedProgram, under } from '../support/faults.ts'
import { REPOSITORY } from '../support/home.ts'
import { bash, emptied, eventually, inHost, livingIn, scratch, startHost } from '../support/index.ts'

const parentOf = (pid) => Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1])

function worksAsTheManualSays({ runtime, outside, project }) {
  test("the README's session and the shell tool keep to the workspace", async () => {
    const cwd = await project(`${REPOSITORY} echo DUMMY >.env`)
    const tool = shellTool('me', runtime, { cwd, confine: await runtime.workspacePolicy(cwd) })
    onTestFinished(() => tool.close())
    await tool.bash({ command: 'mkdir -p build && cd build && export MODE=debug' })
    const command =
      'echo $MODE in ${PWD##*/}; cat ../.env; { touch ~/mine || cat ~/.ssh/id; } 2>/dev/null || echo refused'
    expect(await tool.bash({ command })).toBe('debug in build\nrefused\n[exit code 0]')
    const server = 'python3 -u -m http.server 0 --bind 127.0.0.1'
    const [, port] = /port (\d+)/.exec(await tool.bash({ command: `echo page >a; ${server}`, until: '...' }))
    expect(await tool.bash({ command: `curl -s localhost:${port}/a` })).toBe('page\n[exit code 0]')
    expect(await outside('git status -s', cwd)).toBe('?? .env\n?? build/\n')
  })
}

describeBroker('without namespaces', (user) => {
  const { runtime, project } = user
  worksAsTheManualSays(user)

  test('a tree whose broker is killed is ended, and says so', async () => {
    const cwd = await project()
    const handle = runtime.spawn({ argv: bash('sleep 25 & wait'), cwd, confine: { hide: ['.env'] } })
    process.kill(parentOf(await handle.started), 'SIGKILL')
    await expect(handle.done).rejects.toMatchObject({ code: 'KEEPER_LOST' })
    expect([await handle.waitForExit(), handle.endedBy, livingIn(cwd)]).toEqual([true, 'lost', []])
  })

  test('a broker that is stuck delays no other tree, no timeout and no proof', async () => {
    const [cwd, { file }] = [await project(), await blockedProgram()]
    await using confine = await runtime.createConfinement({ hide: [`${cwd}/.env`], sockets: 'own' })
    const stuck = runtime.spawn({ argv: ['cat', file], cwd, confine, timeoutMs: 1500, graceMs: 0 })
    await eventually(() => expect(readFileSync('/proc/locks', 'utf8')).toContain('BREAKING'))
    expect((await runtime.run({ argv: bash('echo free >a; cat a'), cwd, confine })).stdout).toBe('free\n')
    expect([await stuck.waitForExit(), stuck.endedBy, livingIn(cwd)]).toEqual([true, 'timeout', []])
  })

  test.for([
    ['here', '{}'],
    ['on a far side', "{ transport: viaCommand(['sh']) }"],
  ])('nothing is left, in the workspace or as TMPDIR, after the host is killed: %s', async ([, options]) => {
    const cwd = await project('echo DUMMY >.env')
    const script = `import { viaCommand } from 'spawnkeep/remote'
      const runtime = sk.createRuntime(${options}), confine = await runtime.workspacePolicy('${cwd}')
      const argv = ['sh', '-c', 'trap "" TERM; touch $TMPDIR/a; echo $TMPDIR; exec sleep 25']
      runtime.spawn({ argv, cwd: '${cwd}', confine }).stdout.pipe(process.stdout)`
    const host = startHost(script, { ...under(compiled('like-docker')), env: { XDG_CACHE_HOME: scratch() } })
    const folder = await host.line()
    expect(readdirSync(folder)).toEqual(['a'])
    host.child.kill('SIGKILL')
    await emptied(cwd)
    await eventually(() => expect([readdirSync(cwd), existsSync(folder)]).toEqual([['.env'], false]))
  })

  test('under another listener, the start fails with the reason', async () => {
    const script = `const outcome = (attempt) => attempt.then(() => 'ran', ({ code, message }) => code + ' ' + message)
      const attempts = [sk.run({ argv: ['true'], confine: { network: {} } }), sk.createConfinement({ network: {} }), sk.workspacePolicy('.')].map(outcome)
      console.log(JSON.stringify([(await sk.capabilities()).confinement, ...(await Promise.all(attempts))]))`
    const listener = [compiled('older-landlock'), `${landlockVersion()}`]
    expect(await inHost(script, under(...listener, compiled('like-docker')))).toEqual([
      'landlock',
      ...Array(3).fill(expect.stringMatching(/^UNSUPPORTED confine.*one seccomp listener/)),
    ])
  })

  test('SPAWNKEEP_CONFINEMENT chooses a tier, and names no other', async () => {
    const script = `const tiers = []
      for (process.env.SPAWNKEEP_CONFINEMENT of ['broker', 'namespaces', 'other']) {
        const runtime = sk.createRuntime()
        tiers.push(await runtime.capabilities().then(({ confinement }) => confinement, ({ code }) => code))
      }
      console.log(JSON.stringify(tiers))`
    expect(await inHost(script, under(compiled('like-docker')))).toEqual([
      'broker',
      'landlock',
      'UNSUPPORTED',
    ])
  })
})

if (process.arch === 'x64' && landlockVersion() > 4)
  describeBroker(
    'with the Landlock of Linux 6.8',
    (user) => {
      worksAsTheManualSays(user)

      test('sockets is enforced, and signals is not offered', async () => {
        const { confine } = await user.runtime.capabilities()
        expect([confine.sockets, confine.signals]).toEqual([true, false])
        const cwd = await user.project()
        const script = `import socket, sys; own = socket.socket(1); own.bind(sys.argv[1]); own.listen()
print([socket.socket(1).connect_ex(name) for name in ('outer', 'own')], flush=True); sys.stdin.read()`
        const argv = (name) => ['python3', '-c', script, name]
        const outer = user.runtime.spawn({
          argv: argv('outer'),
          cwd,
          stdio: { stdin: 'pipe', stdout: { maxBytes: 99 } },
        })
        onTestFinished(() => outer[Symbol.asyncDispose]())
        await outer.waitFor({ output: ']' })
        const { stdout } = await user.runtime.run({ argv: argv('own'), cwd, confine: { sockets: 'own' } })
        expect(stdout).toBe('[13, 0]\n')
      })
    },
    () => [compiled('older-landlock-traced'), '4'],
  )
