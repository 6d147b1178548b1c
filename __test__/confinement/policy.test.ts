// What `workspacePolicy` shows and grants, for an ordinary user with a lived-in home.

import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { capabilities } from 'spawnkeep'
import { afterAll, describe, expect, onTestFinished, test } from 'vitest'
import { isBrokered } from '../support/confinement.ts'
import { describePolicy, HOME_SECRETS, livedIn, REPOSITORY } from '../support/home.ts'
import { bash, repository, scratch } from '../support/index.ts'

const older = `${scratch()}/older-landlock`
execFileSync('cc', [`${repository}__test__/fixtures/older-landlock.c`, '-o', older])

const TOOLS = '.nvm/versions/tool .rustup/toolchains/tool .pyenv/tool .cargo/bin/tool go/bin/tool'.split(' ')
const CACHES = '.m2/repository/kept go/pkg/mod/kept .cache/ms-playwright/kept .gradle/wrapper/kept'.split(' ')

/** Each file as it is saved, and as it is seen. */
const SETTINGS = {
  '.npmrc': [
    '\uFEFFregistry=http://me:DUMMY@127.0.0.1:9/mirror/\r\n//127.0.0.1:9/:_AuthToken = DUMMY\r\n; old=DUMMY\r\n@auth0:registry=http://a/@b/\r\nignore-scripts\r\nhttps-proxy=http://proxy\r\n',
    'registry=http://127.0.0.1:9/mirror/\n@auth0:registry=http://a/@b/\nignore-scripts\n',
  ],
  '.yarnrc.yml': [
    'enableScripts: false\nnpmAuthToken: >\n  DUMMY\nnpmScopes:\n  own:\n    npmAuthIdent: "a:DUMMY"\n    npmRegistryServer: "http://a" # DUMMY\nlist:\n- one\n',
    'enableScripts: false\nnpmScopes:\n  own:\n    npmRegistryServer: "http://a"\nlist:\n- one\n',
  ],
  '.yarnrc': ['registry "http://a"\n"//a/:_authToken" DUMMY\n', 'registry "http://a"\n'],
  '.bunfig.toml': [
    '[install]\nregistry = { url = "http://a", token = "DUMMY" }\n',
    '[install]\nregistry = { url = "http://a" }\n',
  ],
  '.cargo/config.toml': [
    '[registries.own]\ntoken = """\nDUMMY\n"""\nindex = "sparse+http://a"\n[build]\nrustflags = [\n"-g",\n]\n',
    '[registries.own]\nindex = "sparse+http://a"\n[build]\nrustflags = [\n"-g",\n]\n',
  ],
  '.config/pip/pip.conf': [
    '[global]\nindex-url: https://me:DU/MMY@a/simple\nextra-index-url =\n  https://DUMMY@b/\n',
    '[global]\nindex-url: https://a/simple\nextra-index-url =\n  https://b/\n',
  ],
  '.condarc': ['channels:\n  - https://a/t/DUMMY/own\n', 'channels:\n  - https://a/own\n'],
  '.gradle/gradle.properties': ['org.gradle.parallel=true\nrepoPw=DUMMY\n', 'org.gradle.parallel=true\n'],
  '.m2/settings.xml': [
    '<settings><servers><server><id>DUMMY</id></server></servers><url>http://a</url><a.password>DUMMY</a.password></settings>',
    '<settings><url>http://a</url></settings>\n',
  ],
}

describePolicy('workspacePolicy', () => {
  const files = Object.fromEntries([
    ...[...TOOLS, ...CACHES].map((name) => [name, `${name}\n`]),
    ...Object.entries(SETTINGS).map(([name, [saved]]) => [name, saved]),
    ['.bashrc', 'greet() { echo hello; }; export API_TOKEN=DUMMY; touch ~/profile-wrote'],
    ['.bash_profile', '. ~/.bashrc'],
    ['.config/git/ignore', '*.mine\n'],
    ['.cache/pip', 'not a folder'],
    ['notes/today', 'notes\n'],
  ])
  const env = (home) => ({ PATH: `${home}:${home}/.ssh:${home}/.config:${home}/bin:/usr/bin:/bin` })
  const { home, runtime, outside, inside, project, close } = livedIn({ files, env })
  afterAll(close)
  const say = async (...call) => (await inside(...call)).stdout

  async function session(cwd, options, more) {
    const opened = await runtime.createShellSession({
      cwd,
      confine: await runtime.workspacePolicy(cwd, options),
      ...more,
    })
    onTestFinished(() => opened.dispose())
    return opened
  }

  describe('the home folder', () => {
    test('shows toolchains and the folders of PATH, and no secret even if PATH names its folder', async () => {
      const root = await project('mkdir -p ~/dotfiles/bin; ln -s dotfiles/bin ~/bin; echo linked >~/bin/tool')
      const script = `cd; cat ${[...HOME_SECRETS, ...TOOLS].join(' ')} bin/tool; grep -rs DUMMY .; touch new || echo refused`
      expect(await say(script, root)).toBe(`${TOOLS.join('\n')}\nlinked\nrefused\n`)
    })

    test("has its caches where they are, and the user's copies never change", async () => {
      const script = `set -e; cd; cat ${CACHES.join(' ')}; for file in ${CACHES.join(' ')}; do echo new >$file; done
        mkdir -p .cache/unknown .npm/_cacache .gradle/native; cat ${CACHES[0]}; echo "[$XDG_CACHE_HOME$npm_config_cache]"`
      // The broker has no overlays, so there the first write fails.
      expect(await say(script, await project())).toBe(
        `${CACHES.join('\n')}\n${isBrokered ? '' : 'new\n[]\n'}`,
      )
      expect(await outside(`cat ${CACHES.join(' ')}; ls -d .cache/unknown .npm 2>/dev/null || :`)).toBe(
        `${CACHES.join('\n')}\n`,
      )
    })

    test('keeps the settings of git and of package managers, without their credentials', async () => {
      const script = `cd; for file in ${Object.keys(SETTINGS).join(' ')}; do cat $file; echo ---; done; git config --global --list`
      const seen = (await say(script, await project())).split('---\n')
      expect(seen.slice(0, -1)).toEqual(Object.values(SETTINGS).map(([, shown]) => shown))
      expect(seen.at(-1)).toMatch(
        /^user.name=Dummy\n.*\n.*\nurl.https:\/\/example.invalid\/.insteadof=example:\ninclude/,
      )
    })

    test('keeps its credentials and start-up files when it is the workspace', async () => {
      const script =
        'cat .ssh/id .env notes/today; grep DUMMY .npmrc .gitconfig; echo >>.bashrc || echo refused'
      expect(await say(script, home)).toBe('notes\nrefused\n')
    })

    test('is shown to a profile, which can change nothing', async () => {
      const opened = await session(await project(), {}, { profile: true })
      expect((await opened.run('greet; echo "[$API_TOKEN]"; cat ~/.bashrc')).stdout).toBe('hello\n[]\n')
      expect(existsSync(`${home}/profile-wrote`)).toBe(false)
    })
  })

  test("write, hide and except beat the policy's own rules", async () => {
    const root = await project(`${REPOSITORY} mkdir -p .vscode private/.env ~/out; echo shown >.env
      echo DUMMY | tee .env.example private/.env.sample private/.env/key >/dev/null`)
    const options = {
      write: ['.vscode', '~/out', '~/.m2/repository'],
      hide: ['private', '.env.example', '~/.nvm', '~/go', '~/.npmrc'],
      except: ['.env', '~/notes', '.git/objects'],
    }
    const script = `cat .env ~/notes/today .env.example private/.env.sample private/.env/key ~/.nvm/*/* ~/go/*/* ~/.npmrc
      touch .vscode/new ~/out/new ~/.m2/repository/new && git hash-object -w a >/dev/null && git status -s .env
      touch ~/notes/new || touch .git/new || echo refused`
    expect(await say(script, root, options)).toBe('shown\nnotes\n?? .env\nrefused\n')
    await outside('rm .vscode/new ~/out/new ~/.m2/repository/new', root)
  })

  test("write: ['.git'] opens git's settings too", async () => {
    const root = await project(REPOSITORY)
    for (const git of ['read', 'commit'])
      expect(await say(`git config a.b ${git}; git config a.b`, root, { git, write: ['.git'] })).toBe(
        `${git}\n`,
      )
  })

  test('a workspace can be reached through a link in the home', async () => {
    await project('ln -s "$PWD" ~/shortcut; echo a >a; echo DUMMY >.env')
    const cwd = `${home}/shortcut`
    const confine = await runtime.createConfinement(await runtime.workspacePolicy(cwd))
    onTestFinished(() => confine.dispose())
    expect((await runtime.run({ argv: ['cat', 'a', '.env'], cwd, confine })).stdout).toBe('a\n')
  })

  describe("the workspace's secrets", () => {
    test('are hidden at any depth and in the rest of the repository, but examples are not', async () => {
      const top = await project(`${REPOSITORY} mkdir -p 'apps/[w*b]/deep' api; cd apps/*b*
        echo DUMMY | tee ../../.env ../../api/.env.local .envrc deep/.dev.vars >/dev/null; echo sample >.env.sample`)
      const script =
        'grep -rs DUMMY ../..; cat .env.sample ../../a; git init -q; touch deep/CACHEDIR.TAG deep/pyvenv.cfg; chmod 0 deep'
      expect(await inside(script, `${top}/apps/[w*b]`)).toMatchObject({
        stdout: 'sample\na\n',
        appeared: [`${top}/apps/[w*b]/.git`],
      })
      expect(await say('chmod 700 deep; grep -rs DUMMY ../..; ls -A deep', `${top}/apps/[w*b]`)).toBe(
        '.dev.vars\nCACHEDIR.TAG\npyvenv.cfg\n',
      )
    })

    test('a new one is hidden and reported, and a new folder of that name is left alone', async () => {
      const root = await project('echo A=1 >.env.example; mkdir python')
      const opened = await session(root)
      const first = await opened.run('cp .env.example .env; mkdir python/.env; echo {} >.mcp.json')
      expect(first.appeared.toSorted()).toEqual([`${root}/.env`, `${root}/.mcp.json`])
      await outside('mkdir -p new/deep; echo DUMMY >new/deep/.env', root)
      expect(
        await opened.run(
          'cat .env new/deep/.env; echo 1 >python/.env/x; echo 2 >.mcp.json; cat python/.env/x .mcp.json',
        ),
      ).toMatchObject({
        stdout: '1\n2\n',
        appeared: [],
      })
    })

    test('a tracked one shows what git has, and no mask is ever staged', async () => {
      const root =
        await project(`${REPOSITORY} mkdir web; echo public | tee .env.test web/.env kept >/dev/null; ln -s ../.env web/.env.local
        git add .; git commit -qm more; echo DUMMY >>web/.env; echo DUMMY >.env; echo b >b; touch b.mine`)
      const script = `set -e; cat .env.test web/.env web/.env.local kept; git reset -q --hard HEAD 2>/dev/null || :; git status -s; git add -A; git commit -qam work
        echo more >>a; git stash -qu; git reset -q --hard; git clean -qfd; git add -f .env 2>/dev/null || echo refused`
      expect(await inside(script, root, { git: 'commit' })).toMatchObject({
        stdout: 'public\npublic\npublic\n?? b\nrefused\n',
        stderr: '',
      })
      await say('git commit -qam hidden', root, { git: 'commit', hide: ['kept'] })
      expect(await outside('git diff --name-only HEAD~; git status -s; cat .env web/.env', root)).toBe(
        'b\nweb/.env\n M web/.env\n?? .env\nDUMMY\npublic\nDUMMY\n',
      )
    })

    test('tools that compare what they read with its size can copy and pack them', async () => {
      const root =
        await project(`${REPOSITORY} mkdir app; echo public >app/.env.test; git add .; git commit -qm more
        echo DUMMY | tee -a app/.env.test >app/.env; echo '{"name":"app","version":"1.0.0"}' >app/package.json`)
      const script = `set -e; cp -r app ~/.gitconfig $TMPDIR; cat $TMPDIR/app/.env*; stat -c %s app/.env*; tar cf /dev/stdout app | wc -c
        test -f ~/.ssh/id || echo absent; cd app; npm pack --silent`
      expect(await inside(script, root)).toMatchObject({
        stdout: 'public\n0\n7\n10240\nabsent\napp-1.0.0.tgz\n',
        stderr: '',
      })
    })

    test('one that becomes a link during a session stays hidden', async () => {
      const root = await project('echo DUMMY | tee .env >production')
      const opened = await session(root)
      await outside('ln -sf production .env', root)
      expect((await opened.run('cat .env; echo more >>.env || echo refused')).stdout).toBe('refused\n')
      await expect(opened.files.readFile('.env')).rejects.toThrow('the confinement hides it')
    })

    test("the repository's own settings are shown without their credentials", async () => {
      const root = await project(`${REPOSITORY} git remote add origin https://me:DUMMY@example.invalid/app
        git config http.https://example.invalid/.extraheader 'AUTHORIZATION: basic DUMMY'; git config branch.token.remote origin`)
      const script =
        'git remote get-url origin; git config branch.token.remote; git status -s; grep -c DUMMY .git/config'
      for (const options of [{}, { git: 'commit' }])
        expect(await say(script, root, options)).toBe('https://example.invalid/app\norigin\n0\n')
      expect(await say('git config a.b c && grep -c DUMMY .git/config', root, { write: ['.git'] })).toBe(
        '2\n',
      )
    })

    test('a link hides the secret that it leads to, but no program and no tracked file', async () => {
      const root = await project(
        `${REPOSITORY} echo DUMMY >real; ln -s real .env; ln -s a .env.a; ln -s /usr/bin/dash .envrc`,
      )
      expect(
        await say("cat .env real; echo more >>a; dash -c 'cat a'; rm .env || git status -s real", root),
      ).toBe('a\nmore\n')
    })
  })

  test('nothing that runs unasked can be changed', async () => {
    const names =
      `vendor/lib/.git/config .gitmodules .vscode/tasks.json sub/.mcp.json .claude/settings.json .husky/_/h
      hooks/pre-commit scripts/check more.ini dotfiles/rc dotfiles/git .git/config .git/hooks/new`.split(
        /\s+/,
      )
    const root =
      await project(`${REPOSITORY} git init -q vendor/lib; git config core.hooksPath hooks; git config include.path ../more.ini
      for name in ${names.join(' ')}; do mkdir -p $(dirname $name); touch $name; done
      ln -s ../scripts/check hooks/pre-push; ln -s $PWD/dotfiles/rc ~/.zshrc
      echo '[a]b' >dotfiles/git; git config --global include.path $PWD/dotfiles/git`)
    const script = `for name in ${names.join(' ')} vendor/lib/file; do echo >>$name && echo $name; done; mv vendor old || mv scripts old`
    for (const git of ['read', 'commit']) expect(await say(script, root, { git })).toBe('vendor/lib/file\n')
    expect(existsSync(`${root}/old`)).toBe(false)
  })

  test.for([
    'git init -q; git add -f .env || git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env',
    'echo "gitdir: $1/.git" >.git',
    'ln -s "$1/.git" .git',
    'echo "gitdir: $1/.git/worktrees/side" >.git',
    'ln -s "$1/side/.git" .git',
    'git init -q; echo "$1/.git" >.git/commondir',
    'git init -q; git config core.excludesFile ~/.ssh/id; git config core.hooksPath ~/.ssh; git config core.worktree "$1"',
    'git init -q; ln -s "$1/.git/index" .git/index; echo "$1/.git/objects" >.git/objects/info/alternates',
    'ln -s ~/.ssh out; ln -s ~/Documents open; ln -s "$1" .vscode',
  ])('a later policy shows and grants no more after: %s', async (script) => {
    const other = await project(
      'git init -q; echo DUMMY >.env; git add .env; git commit -qm a; git worktree add -q side',
    )
    const root = await project('echo DUMMY >.env')
    const options = { git: 'commit', write: ['out'], except: ['open'] }
    expect((await inside(`set -- '${other}'; ${script}`, root, options)).exitCode).toBe(0)
    const check = `grep -Rs DUMMY . ~ /run; for folder in ${other}/.git ~/.ssh; do touch $folder/planted && echo $folder; done`
    expect(await say(check, root, options)).toBe('')
  })

  describe('other processes', () => {
    test('it has only its own terminals, and the one that it is given keeps its name', async () => {
      const cwd = await project()
      const other = await runtime.spawnTerminal({ argv: bash('tty; sleep 25'), collect: { maxBytes: 99 } })
      onTestFinished(() => other[Symbol.asyncDispose]())
      const { match } = await other.waitFor({ output: /\/dev\/pts\/\d+/ })
      const write = `echo x >${match[0]} && echo wrote`
      expect(await outside(write)).toBe('wrote\n')
      expect(
        await say(
          `${write}; python3 -c 'import os; os.open(os.ttyname(os.openpty()[1]), os.O_RDWR); print("own")'`,
          cwd,
        ),
      ).toBe('own\n')
      const opened = await session(cwd)
      for (const round of ['one', 'two']) {
        const terminal = await runtime.spawnTerminal(
          opened.command(`echo ${round} >$(tty); { ${write}; } 2>/dev/null`),
        )
        expect(await text(terminal.output)).toBe(`${round}\r\n`)
      }
    })

    test("it cannot set an outsider's limits, or use the kernel's keyrings", async () => {
      const other = runtime.spawn({ argv: ['sleep', '25'] })
      onTestFinished(() => other[Symbol.asyncDispose]())
      const keyctl = { x64: 250, arm64: 219 }[process.arch]
      const script = `prlimit --pid ${await other.started} --core=0:0 && echo limited; perl -e 'syscall(${keyctl}, 0, -4, 1) > 0 and print "keys\n"'; ulimit -n 99 && echo own`
      expect(await outside(script)).toBe('limited\nkeys\nown\n')
      const limits = (await capabilities()).confine.signals ? '' : 'limited\n'
      const root = await project()
      expect([await say(script, root), (await (await session(root)).run(script)).stdout]).toEqual(
        Array(2).fill(`${limits}own\n`),
      )
    })

    test("a session's calls can look at each other, but not at their keeper, and write no device or file outside", async () => {
      const opened = await session(await project())
      await opened.run('sleep 25 >/dev/null 2>&1 & server=$!')
      const script =
        'readlink /proc/$server/fd/1 /proc/$PPID/fd/0; cat /proc/$PPID/root$HOME/.ssh/id; touch /var/tmp/sk-never || : </dev/kmsg || head -c1 /dev/zero | wc -c'
      expect((await opened.run(script)).stdout).toBe('/dev/null\n1\n')
    })

    test('before Linux 7.1, no service outside answers on a socket', async ({ skip }) => {
      skip(!(await capabilities()).confine.sockets || isBrokered)
      const user = livedIn({ wrapper: [older, '4'] })
      onTestFinished(user.close)
      const root = await user.project()
      const paths = [`${user.home}/.local/editor.sock`, `${root}/outer.sock`, `${user.home}.sock`]
      for (const path of paths) {
        const server = createServer((_, reply) => reply.end('answer ')).listen(path)
        onTestFinished(() => void server.close())
        await once(server, 'listening')
        chmodSync(path, 0o777)
      }
      const script = `for path in ${paths.join(' ')}; do curl -sm5 --unix-socket $path localhost; done; echo`
      expect([await user.outside(script), (await user.inside(script, root)).stdout]).toEqual([
        'answer answer answer \n',
        '\n',
      ])
    })
  })

  test("a session reads its own spill files, and no other's", async () => {
    const root = await project()
    const [one, other] = [await session(root), await session(root)]
    const spill = async (opened, dir) =>
      (await opened.run('seq 200000', { spill: { maxBytes: 1e7, dir } })).output.stdout.spillPath
    const paths = [
      await spill(one),
      await spill(other),
      await spill(one, `${home}/logs`),
      await spill(other, `${home}/logs`),
    ]
    const { stdout } = await one.run(
      `for path in ${paths.join(' ')}; do wc -l <$path || echo none; done; echo >>${paths[0]}`,
    )
    expect([stdout, readFileSync(paths[0], 'utf8').endsWith('200000\n')]).toEqual([
      '200000\nnone\n200000\nnone\n',
      true,
    ])
  })
})
