// An ordinary day under `workspacePolicy`, with the tools that are quick. The package managers are in day.slow.test.ts.

import { afterAll, expect, onTestFinished, test } from 'vitest'
import { expectSameWork } from '../support/day.ts'
import { describePolicy, livedIn, REPOSITORY } from '../support/home.ts'

const SECRET = 'echo .env >.gitignore; git add .gitignore; git commit -qm ignore; echo DUMMY >.env\n'

const READING = {
  calls: [
    'echo more >>a; touch b b.mine',
    'git status -s .; git diff --name-only --relative; git log -1 --format=%an',
  ],
  prints: ' M a\n?? b\na\nDummy\n',
}

const COMMITTING = {
  options: { git: 'commit' },
  calls: [
    'git switch -qc topic; echo b >b; git add -A .; git commit -qm b; echo more >>a; git commit -qam more',
    'echo again >>a; echo c >c; git stash -qu; git status -s .; git stash pop -q; git reset -q --hard; git clean -qfd',
    'git status -s .; git diff --name-only --relative HEAD~2; git branch --show-current',
  ],
  prints: 'a\nb\ntopic\n',
  afterwards: 'git fsck 2>/dev/null; git commit -qm next --allow-empty; grep -q DUMMY .env',
}

const REPOSITORIES = {
  'a repository': { setUp: REPOSITORY + SECRET },
  'one with a tracked .env.test': { setUp: `${REPOSITORY} echo A=1 >.env.test; git add .; ${SECRET}` },
  'a worktree': {
    setUp: `mkdir main; cd main; ${REPOSITORY} git worktree add -q ../side; cd ../side; ${SECRET}`,
    cwd: 'side',
  },
  'a package of a monorepo': {
    setUp: `git init -q; mkdir api; cd api; echo a >a; git add a; ${SECRET}`,
    cwd: 'api',
  },
}

const SUBMODULE = `mkdir lib main; cd lib; ${REPOSITORY} ${SECRET} cd ../main; ${REPOSITORY}
  git -c protocol.file.allow=always submodule -q add ../lib; ${SECRET} echo DUMMY >lib/.env`
REPOSITORIES['one with a submodule'] = { setUp: SUBMODULE, cwd: 'main' }
REPOSITORIES['a submodule'] = { setUp: SUBMODULE, cwd: 'main/lib' }

const WORK = {
  ...Object.fromEntries(
    Object.entries(REPOSITORIES).flatMap(([name, where]) => [
      [`git reads ${name}`, { ...where, ...READING }],
      [`git commits in ${name}`, { ...where, ...COMMITTING }],
    ]),
  ),
  'git init and git clone': {
    calls: [
      REPOSITORY,
      'git clone -q . copy; cd copy; git commit -qm two --allow-empty; git log --format=%s',
      'cd ..; rm -rf copy',
    ],
    prints: 'two\na\n',
  },
  'make and cc': {
    setUp: `echo 'int puts(); int main() { puts("built"); }' >main.c`,
    calls: ['make -s main', './main'],
    prints: 'built\n',
  },
  "Python's multiprocessing and terminals": {
    calls: [
      `python3 -c 'import multiprocessing as m, os; os.openpty(); print(m.Pool(2).map(abs, [-1, -2]))'`,
    ],
    prints: '[1, 2]\n',
  },
  'a venv named .env': {
    calls: [
      'python3 -m venv --without-pip .env',
      '. .env/bin/activate; python -c "import sys; print(sys.prefix[-5:])"',
    ],
    prints: '/.env\n',
  },
  "lsof, ps and kill find an earlier call's server": {
    calls: [
      `node -e 'net.createServer().listen(0, function () { fs.writeFileSync("port", "" + this.address().port) }); setTimeout(process.exit, 25000)' &>/dev/null &`,
      'until [ -s port ]; do sleep 0.02; done; server=$(lsof -ti :$(cat port)); ps -o comm= -p $server; kill $server',
      'while kill -0 $server 2>/dev/null; do sleep 0.02; done; echo stopped',
    ],
    prints: 'node\nstopped\n',
  },
  "a version manager's function and direnv, from a profile": {
    setUp: `${REPOSITORY} echo 'export PROJECT=mine' >.envrc; git add .; git commit -qm env; direnv allow`,
    profile: true,
    calls: ['nvm use v1', 'tool; echo $PROJECT'],
    prints: 'v1\nmine\n',
  },
}

const FILES = {
  '.config/git/ignore': '*.mine\n',
  '.bash_profile': '. ~/.bashrc',
  '.bashrc': '. ~/.nvm/nvm.sh; eval "$(direnv hook bash)"',
  '.nvm/nvm.sh': 'nvm() { PATH=~/.nvm/versions/$2/bin:$PATH; }',
  '.nvm/versions/v1/bin/tool': '#!/bin/sh\necho v1',
}

describePolicy('an ordinary day', async () => {
  const user = livedIn({ files: FILES })
  afterAll(user.close)
  await user.outside('chmod +x .nvm/versions/*/bin/*')

  test.for(Object.entries(WORK))('%s', ([, work]) => expectSameWork(user, work))

  test.for([
    ['vim file', 'old', 'cwnew\x1B:wq\r', 'new\n'],
    ['less file', 'old', 'q', 'old\n'],
    ['python3', '>>>', 'open("file", "w").write("typed")\rexit()\r', 'typed'],
  ])('%s, on a terminal', async ([script, ready, keys, saved]) => {
    const cwd = await user.project('echo old >file')
    const session = await user.runtime.createShellSession({
      cwd,
      confine: await user.runtime.workspacePolicy(cwd),
    })
    onTestFinished(() => session.dispose())
    const terminal = await user.runtime.spawnTerminal({
      ...session.command(script),
      collect: { maxBytes: 99_999 },
      timeoutMs: 20_000,
    })
    await terminal.waitFor({ output: ready })
    await terminal.write(keys)
    expect([(await terminal.done).exitCode, await user.outside('cat file', cwd)]).toEqual([0, saved])
  })
})
