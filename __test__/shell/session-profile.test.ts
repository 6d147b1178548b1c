// What a session takes from the user's start-up files.

import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { existsSync, mkdirSync } from 'node:fs'
import { capabilities, createShellSession, nonInteractiveEnv, run as runAlone } from 'spawnkeep'
import { afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { failureOf, livingIn, ownRuntime, scratch, write } from '../support/index.ts'
import { fullShells, open, posixShells, remoteRuntime } from '../support/sessions.ts'

const { confine: canEnforce } = await capabilities()

afterEach(() => vi.unstubAllEnvs())

const GUARD = 'case $- in *i*) ;; *) return ;; esac\n'
const RC = { bash: '.bashrc', zsh: '.zshrc', sh: '.profile' }

test.for(posixShells)(
  "the files are read once, in silence, and the session's env wins: $path",
  async (shell) => {
    const [HOME, tools] = [scratch(), scratch()]
    write(tools, 'tool', '#!/bin/sh\necho tool\n', 0o755)
    write(
      HOME,
      RC[shell.kind],
      `${GUARD}echo hello; echo oops >&2; echo x >>~/count; cd /usr; set -u
      export PATH=/from/profile:$PATH WHO=profile OWN=profile GONE=profile; plain=1; greet() { echo "hi $1"; }; alias hi=greet`,
    )
    const env = { HOME, WHO: 'session', GONE: undefined, PATH: `${tools}:/usr/bin:/bin` }
    const { say, dir } = await open({ shell, profile: true, env })
    expect(await say('tool; echo $PWD $WHO $OWN ${GONE-gone} $plain$unset')).toBe(
      `tool\n${dir} session profile gone 1`,
    )
    expect(await say('echo $PATH')).toMatch(new RegExp(`^${env.PATH}:/from/profile:`))
    if (shell.kind !== 'sh') expect(await say('hi you')).toBe('hi you')
    expect(await say('case $- in *[im]*) echo $- ;; esac; cat ~/count')).toBe('x')
  },
)

test.for(posixShells)("the host's PATH outlasts the system's login file: $path", async (shell) => {
  const tools = scratch()
  write(tools, 'tool', '#!/bin/sh\necho tool\n', 0o755)
  vi.stubEnv('PATH', `${tools}:/usr/bin:/bin`)
  onTestFinished(() => void vi.unstubAllEnvs())
  const { say } = await open({ shell, profile: true, env: { HOME: scratch() } })
  expect(await say('tool')).toBe('tool')
})

test('.bashrc is read once if the login files read it too, and completions are left out', async () => {
  const HOME = scratch()
  write(HOME, '.bash_profile', 'login=yes; . ~/.profile')
  write(HOME, '.profile', '. ~/.bashrc')
  write(
    HOME,
    '.bashrc',
    `${GUARD}count+=x; PROMPT_COMMAND=date; _helper() { :; }; _tab() { :; }; complete -F _tab tool`,
  )
  const { say } = await open({ profile: true, env: { HOME }, runtime: remoteRuntime() })
  expect(await say('echo $login $count ${PROMPT_COMMAND-no}; declare -F _helper _tab || true')).toBe(
    'yes x no\n_helper',
  )
})

test("zsh's completion system is left out", async () => {
  const HOME = scratch()
  write(
    HOME,
    '.zshrc',
    'autoload -Uz compinit colors zmv; compinit -u -D; colors; alias -g UP="| tr a-z A-Z"; setopt extendedglob',
  )
  const { say } = await open({ shell: posixShells[1], profile: true, env: { HOME } })
  expect(await say('echo ${+functions[_git]} ${+_comps} ${#fg[red]} ok UP; touch a; zmv a b; ls')).toBe(
    '0 0 5 OK\nb',
  )
})

test.for(posixShells)('a file that hangs or leaves the shell gives a clear error: $path', async (shell) => {
  const attempt = async (text, timeoutMs) => {
    const HOME = scratch()
    write(HOME, RC[shell.kind], `sleep 40 >/dev/null 2>&1 & ${text}`)
    const error = await failureOf(
      createShellSession({ shell, profile: true, cwd: HOME, env: { HOME }, timeoutMs }),
    )
    expect(livingIn(HOME)).toEqual([])
    return error
  }
  const errors = await Promise.all([attempt('sleep 40', 500), attempt('echo why; exec sh'), attempt('exit')])
  expect(errors).toMatchObject([
    { code: 'ETIMEDOUT', message: expect.stringContaining('did not finish within 500 ms') },
    { code: 'COMMAND_FAILED', message: expect.stringMatching(/replaces the shell.*why/s) },
    { code: 'COMMAND_FAILED' },
  ])
})

/** A session whose start-up file has this text. */
function withProfile(shell, text, { HOME = scratch(), env, ...options } = {}) {
  write(HOME, RC[shell.kind], text)
  return open({ shell, profile: true, env: { HOME, SHELL: shell.path, ...env }, ...options })
}

test.for(posixShells)(
  'the scrub, dropEnv and keepEnv apply to what the files define: $path',
  async (shell) => {
    const text = `export SERVICE_TOKEN=dummy WANTED_TOKEN=kept GIVEN_TOKEN=profile NOISE=1 TOOL=kept; LOCAL_SECRET=dummy`
    const options = { keepEnv: ['WANTED_*'], dropEnv: ['NOISE'], env: { GIVEN_TOKEN: 'given' } }
    const show = 'echo "$SERVICE_TOKEN,$LOCAL_SECRET,$NOISE,$WANTED_TOKEN,$GIVEN_TOKEN,$TOOL,$OWN_TOKEN"'
    const { say } = await withProfile(shell, text, { ...options, runtime: remoteRuntime() })
    await say('export OWN_TOKEN=mine')
    expect(await say(show)).toBe(',,,kept,given,kept,mine')
    const unscrubbed = await withProfile(shell, text, { ...options, inheritEnv: 'all' })
    expect(await unscrubbed.say(show)).toBe('dummy,dummy,,kept,given,kept,')
  },
)

test.for(fullShells)('what only suits a keyboard is left out: $path', async (shell) => {
  const aliases = `cp='cp -i' mv='mv -vi' rm='command rm --interactive=always' id='winpty id.exe' ls='ls -i' ll='echo listed'`
  const { say } = await withProfile(shell, `alias ${aliases}; set -o noclobber`)
  await say('echo old >a; echo old >b; echo old >c; echo new >a; cp a b; mv b c; rm a; id')
  expect(await say('cat *; ll; ls')).toMatch(/^new\nlisted\n *\d+ c$/)
})

test("the files do not see nonInteractiveEnv's variables, and the calls do", async () => {
  vi.stubEnv('TMUX', 'inside')
  const text = '[ -n "$TMUX" ] || exec false; export TOOL=ready PAGER=less'
  const { say } = await withProfile(fullShells[0], text, { env: nonInteractiveEnv })
  expect(await say('echo "$TOOL $PAGER [$TMUX]"')).toBe('ready cat []')
})

test('a program that the host starts is not told to run Electron as Node', async () => {
  vi.stubEnv('ELECTRON_RUN_AS_NODE', '1')
  const { say } = await open({ env: nonInteractiveEnv })
  expect(await say('echo ${ELECTRON_RUN_AS_NODE-unset}')).toBe('unset')
})

/** A project that direnv is allowed to load, and a home in which it says so. */
async function direnvProject(text) {
  const [HOME, cwd] = [scratch(), scratch()]
  const env = { XDG_CONFIG_HOME: undefined, XDG_DATA_HOME: undefined }
  write(cwd, '.envrc', text)
  await runAlone({ argv: ['direnv', 'allow'], cwd, env: { ...env, HOME }, check: true })
  return { HOME, cwd, env }
}

test.for(fullShells)('direnv loads the project once, and its secrets are scrubbed: $path', async (shell) => {
  const project = await direnvProject('export PROJECT=one PROJECT_TOKEN=dummy; echo x >>loads; PATH_add bin')
  const { say, dir } = await withProfile(shell, `eval "$(direnv hook ${shell.kind})"`, project)
  await say('cd /; cd - >/dev/null')
  expect(await say('echo "$PROJECT,$PROJECT_TOKEN,$DIRENV_DIFF,${PATH%%:*}"; cat loads')).toBe(
    `one,,,${dir}/bin\nx`,
  )
})

test("a prompt hook cannot write over the user's history", async () => {
  const HOME = scratch()
  write(HOME, '.bash_history', 'precious\n')
  const { say } = await withProfile(fullShells[0], "PROMPT_COMMAND='history -w; ran=yes'", { HOME })
  expect(await say('echo $ran; cat ~/.bash_history; ls -A ~')).toBe('yes\nprecious\n.bash_history\n.bashrc')
})

test.for(posixShells)(
  "a user of fish gets its environment, with its prompt's hooks: $path",
  async (shell) => {
    const project = await direnvProject('export PROJECT=one')
    mkdirSync(`${project.HOME}/.config/fish`, { recursive: true })
    // Without this folder, fish starts to make completions from every manual page.
    mkdirSync(`${project.HOME}/.local/share/fish/generated_completions`, { recursive: true })
    const config = String.raw`echo hello; set -gx PATH /opt/tools $PATH; set -gx ODD "it's"\n'$x'; set -gx MY_TOKEN dummy; direnv hook fish | source`
    write(project.HOME, '.config/fish/config.fish', config)
    const { say } = await withProfile(shell, '', {
      ...project,
      env: { ...project.env, SHELL: '/usr/bin/fish' },
    })
    expect(await say('echo "${PATH%%:*},$ODD,$MY_TOKEN,$PROJECT,$PWD"')).toBe(
      `/opt/tools,it's\n$x,,one,${project.cwd}`,
    )
  },
)

test('what the files and the hooks print is in the trace', async () => {
  const outputs = []
  const listener = ({ output, tag }) => tag === 'traced' && outputs.push(output)
  subscribe('spawnkeep:profile', listener)
  onTestFinished(() => void unsubscribe('spawnkeep:profile', listener))
  await withProfile(fullShells[0], ". ~/missing.sh; PROMPT_COMMAND='echo from the hook'", { tag: 'traced' })
  expect(outputs).toEqual([
    expect.stringContaining('missing.sh: No such file'),
    expect.stringContaining('from the hook'),
  ])
})

test.runIf(canEnforce.hide).for(fullShells)(
  "a confined session's files can write nothing, and its hooks get its own rules: $path",
  async (shell) => {
    const [HOME, cwd] = [scratch(), scratch()]
    const hook = 'hook() { echo "[$MY_TOKEN]" >by-hook; }; PROMPT_COMMAND=hook; precmd_functions=(hook)'
    write(
      HOME,
      RC[shell.kind],
      `export MY_TOKEN=dummy READ_IN=$PWD HTTPS_PROXY=wrong; echo >${cwd}/by-file; ${hook}`,
    )
    const runtime = ownRuntime({ defaults: { confine: { write: [cwd], network: { domains: [] } } } })
    const { say } = await open({ runtime, shell, cwd, profile: true, env: { HOME, SHELL: shell.path } })
    expect(await say('echo $READ_IN $PWD ${HTTPS_PROXY%%:*}; cat by-hook')).toBe(`/ ${cwd} http\n[]`)
    expect(existsSync(`${cwd}/by-file`)).toBe(false)
  },
)

test("the scrub sees a profile's values, and not only its names", async () => {
  const text = `export DATABASE_URL='postgres://me:dummy@db/app' SITE_URL='https://example.com/a b' MAX_TOKENS=100`
  for (const shell of posixShells) {
    const { say } = await withProfile(shell, text)
    expect(await say('echo "$DATABASE_URL,$SITE_URL,$MAX_TOKENS"')).toBe(',https://example.com/a b,100')
  }
})
