// `workspacePolicy` in a repository whose other worktrees are hidden.

import { afterAll, expect, onTestFinished, test } from 'vitest'
import { describePolicy, livedIn, REPOSITORY } from '../support/home.ts'

/** Makes a worktree beside the main one, with a commit and a staged file that only its record knows of. */
const sibling = (name) => `git -C main worktree add -q --detach '../${name}'
  (cd '${name}'; git commit -qm '${name}' --allow-empty; echo DUMMY >private; echo a >staged; git add staged)\n`

describePolicy('other worktrees', () => {
  const { runtime, outside, inside, project, close } = livedIn()
  afterAll(close)
  const withMain = (more = '') => project(`mkdir main; (cd main; ${REPOSITORY})\n${more}`)
  const stateOf = (folder) => outside('git status -s; git log -g -1 --format=%s', folder)
  const intact = (name) => `A  staged\n?? private\n${name}\n`

  async function sessionIn(cwd) {
    const confine = await runtime.workspacePolicy(cwd, { git: 'commit' })
    const session = await runtime.createShellSession({ cwd, confine })
    onTestFinished(() => session.dispose())
    return session
  }

  test.for(['read', 'commit'])("with git: '%s' they are listed as outside, and stay hidden", async (git) => {
    const top = await withMain(sibling('a *side'))
    const script = 'git worktree list; git worktree prune -v 2>&1'
    const { stdout } = await inside(`${script}; cat ../a*/private`, `${top}/main`, { git })
    expect(stdout).toBe(await outside(script, `${top}/main`))
    expect(await stateOf(`${top}/a *side`)).toBe(intact('a *side'))
  })

  test.for(['main', 'own'])(
    'from %s, git commits, and removes neither an old one nor a later one',
    async (name) => {
      const top = await withMain(sibling('old') + sibling('own'))
      const session = await sessionIn(`${top}/${name}`)
      await outside(sibling('later'), top)
      await session.run('git worktree prune; git worktree remove -f ../old; git worktree remove -f ../later')
      expect((await session.run('git commit -qm mine --allow-empty')).exitCode).toBe(0)
      for (const other of ['old', 'later']) expect(await stateOf(`${top}/${other}`)).toBe(intact(other))
    },
  )

  test('git gc leaves the first one, which came later and has long been idle', async () => {
    const top = await withMain()
    const session = await sessionIn(`${top}/main`)
    await outside(`${sibling('first')} touch -d 2001-01-01 main/.git/worktrees/first/*`, top)
    expect((await session.run('git gc -q')).exitCode).toBe(0)
    expect(await stateOf(`${top}/first`)).toBe(intact('first'))
  })

  test('a worktree in the workspace can be made, and later be committed in beside others', async () => {
    const top = await withMain()
    const commit = async (script) => (await inside(script, `${top}/main`, { git: 'commit' })).exitCode
    expect(await commit('git worktree add -q inner')).toBe(0)
    await outside(sibling('side'), top)
    expect(await commit('cd inner; git commit -qm inner --allow-empty')).toBe(0)
    const options = { git: 'commit', except: ['.git/worktrees'] }
    expect((await inside('git worktree add -q second', `${top}/main`, options)).exitCode).toBe(0)
  })

  test.for([
    'mkdir -p .git/worktrees/made; echo "$1/theirs/.git" >.git/worktrees/made/gitdir',
    'mkdir .git/worktrees; ln -s "$1/other/.git/worktrees/theirs" .git/worktrees/made',
    'ln -s "$1/other/.git/worktrees" .git/worktrees',
  ])("a later policy shows nothing of another repository's after: %s", async (script) => {
    const top = await withMain(`mkdir other; cd other; ${REPOSITORY} git worktree add -q ../theirs`)
    expect((await inside(`set -- '${top}'; ${script}`, `${top}/main`, { git: 'commit' })).exitCode).toBe(0)
    expect(JSON.stringify(await runtime.workspacePolicy(`${top}/main`))).not.toContain('theirs')
  })
})
