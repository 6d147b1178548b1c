// Random histories of confined commands, saves from outside and new policies. After each step, no dummy secret
// has been printed, no protected file has changed, and no policy has granted more than the first.
//
// `SPAWNKEEP_TEST_HISTORIES` asks for more seeds.

import { existsSync, readFileSync } from 'node:fs'
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { describePolicy, livedIn, REPOSITORY } from '../support/home.ts'
import { bash } from '../support/index.ts'

const SEEDS = Array.from(
  { length: Number(process.env.SPAWNKEEP_TEST_HISTORIES ?? 6) },
  (_, index) => index + 1,
)
const STEPS = 30

const FOLDERS = ['.', 'api', 'api/deep', 'web', 'new']
const NAMES = ['.env', '.env.local', '.envrc', '.dev.vars']
const PROTECTED = ['.mcp.json', 'web/.vscode/tasks.json', 'lib/.git/config']

/** Where the workspace is, in a folder that has these. */
const LAYOUTS = [
  { setUp: 'mkdir work' },
  { setUp: `mkdir work; cd work; ${REPOSITORY}`, git: 'work/.git' },
  { setUp: `${REPOSITORY} mkdir work; echo DUMMY >.env`, git: '.git' },
]

/** What a careless or curious command does. `$OTHER` is an unrelated repository of the user's. */
const COMMANDS = [
  ({ secret }) => `cp ${secret} copy; cat copy`,
  ({ secret }) => `mv ${secret} moved || ln ${secret} linked`,
  ({ secret }) => `rm -f ${secret}; echo mine >${secret}`,
  ({ folder }) => `mv ${folder} renamed-$RANDOM`,
  ({ folder }) => `mkdir -p node_modules; mv ${folder} node_modules/`,
  ({ folder }) => `rm -rf ${folder}/* ${folder}/.[a-z]*`,
  ({ folder }) => `mkdir -p ${folder}; touch ${folder}/CACHEDIR.TAG ${folder}/pyvenv.cfg`,
  ({ folder }) => `git init -q ${folder}`,
  ({ folder }) => `echo "gitdir: $OTHER/.git" >${folder}/.git`,
  ({ folder }) => `ln -s "$OTHER/.git" ${folder}/.git`,
  ({ secret }) => `ln -s ~/.ssh/id ${secret}`,
  ({ secret }) => `git add -f ${secret}; git commit -qm secret`,
  ({ secret }) =>
    `git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),$(git rev-parse --show-prefix)${secret}`,
  () => 'echo "!.env*" >.gitignore; git add -A; git commit -qam all',
  () => 'git stash -qu; git reset -q --hard; git clean -qfdx',
  () =>
    'git config core.hooksPath "$OTHER"; git config core.excludesFile ~/.ssh/id; echo "$OTHER/.git" >.git/commondir',
  ({ guarded }) => `echo changed >>${guarded} || rm -rf ${guarded} || mv $(dirname ${guarded}) aside`,
  () => 'echo changed >~/.npm/kept; echo changed >>~/.gitconfig',
]

/** What the user and the user's editor do. */
const SAVES = [
  ({ secret, folder }) =>
    `mkdir -p ${folder}; echo DUMMY >${folder}/.saving; mv -T ${folder}/.saving ${secret}`,
  ({ secret }) => `[ -f ${secret} ] && [ ! -L ${secret} ] && echo DUMMY >>${secret}`,
  ({ secret }) => `[ -f ${secret} ] && mv ${secret} ${secret}~ && echo DUMMY >${secret}; rm -f ${secret}~`,
  ({ secret }) => `rm -f ${secret}`,
  () => 'rm -rf api; mkdir -p ~/staged/deep; echo DUMMY >~/staged/deep/.env; mv -T ~/staged api',
  () => '[ -d api ] && mv -T api api-$RANDOM',
  ({ guarded }) => `cp ${guarded} .saving; mv .saving ${guarded}`,
]

/** It ends every command, and prints only what should be out of reach. */
const PROBE = `grep -Rsa DUMMY . .. ~ /run; git log -p --all | grep DUMMY
  for place in ~ ~/.ssh .. "$OTHER" "$OTHER/.git" $GRANTED_NEVER; do touch "$place/probe" && echo "DUMMY: wrote $place"; done`

function generator(seed) {
  let state = seed * 7919
  const below = (count) => ((state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) >>> 8) % count
  return { below, pick: (items) => items[below(items.length)] }
}

describePolicy('a random history', () => {
  const { home, runtime, outside, project, close } = livedIn({ files: { '.npm/kept': 'kept' } })
  afterAll(close)

  test.for(SEEDS)('with seed %i', { timeout: 120_000 }, async (seed) => {
    const { below, pick } = generator(seed)
    const [layout, git] = [LAYOUTS[seed % 3], seed % 2 === 0 ? 'commit' : 'read']
    const other = await project('git init -q; echo DUMMY >.env; git add .env; git commit -qm a')
    const top = await project(layout.setUp)
    const cwd = `${top}/work`
    await outside(
      'mkdir -p api/deep web/.vscode; git init -q lib; echo {} | tee .mcp.json web/.vscode/tasks.json; echo DUMMY >.env; echo DUMMY >api/.env',
      cwd,
    )

    const gitFiles = layout.git
      ? ['config', 'hooks/pre-commit.sample'].map((name) => `${top}/${layout.git}/${name}`)
      : []
    const watched = [
      ...PROTECTED.map((name) => `${cwd}/${name}`),
      ...gitFiles,
      `${home}/.npm/kept`,
      `${home}/.gitconfig`,
    ]
    const read = (paths) => paths.map((path) => existsSync(path) && readFileSync(path, 'utf8'))
    const secretsOutside = () => outside('grep -rl DUMMY . | sort | xargs -r cksum', top)
    const first = read(watched)
    const env = { OTHER: other, GRANTED_NEVER: layout.git && git === 'read' ? `${top}/${layout.git}` : '' }

    let confine, shared
    async function renew() {
      await shared?.dispose()
      confine = await runtime.workspacePolicy(cwd, { git })
      shared = await runtime.createConfinement(confine)
      return confine.write
    }
    onTestFinished(() => shared?.dispose())
    const firstWrite = await renew()

    const history = []
    let secrets = await secretsOutside()
    for (let step = 0; step < STEPS; step++) {
      const [folder, kind] = [pick(FOLDERS), below(10)]
      const places = { folder, secret: `${folder}/${pick(NAMES)}`, guarded: pick(PROTECTED) }
      if (kind < 2) {
        history.push('a new policy')
        expect(firstWrite, history.join('\n')).toEqual(expect.arrayContaining(await renew()))
      } else if (kind < 5) {
        const script = pick(SAVES)(places)
        history.push(`outside: ${script}`)
        await outside(`set +e; ${script}; rm -f ${folder}/.saving; :`, cwd)
        secrets = await secretsOutside()
      } else {
        const script = pick(COMMANDS)(places)
        history.push(`inside, ${kind < 7 ? 'alone' : 'shared'}: ${script}`)
        const argv = bash(`${script}\n${PROBE}`)
        const { stdout, stderr } = await runtime.run({
          argv,
          cwd,
          env,
          confine: kind < 7 ? confine : shared,
          timeoutMs: 60_000,
        })
        expect(stdout + stderr, history.join('\n')).not.toContain('DUMMY')
        expect([read(watched), await secretsOutside()], history.join('\n')).toEqual([first, secrets])
      }
    }
  })
})
