// Reads the user's start-up files once, runs their prompt hooks, and keeps what they have defined.

import { posix } from 'node:path'
import type { CommandHandle } from '../../handle/handle.ts'
import { isTraced, trace } from '../../support/trace.ts'
import { nonInteractiveEnv } from '../../text/plain.ts'
import { call, shellError, withoutNames, type Outcome, type Setup } from './call.ts'
import { confineProfile, withConfinement } from './confinement.ts'
import { quote, statements } from './dialects/posix.ts'
import { forScripts, scrubbed } from './profile-filters.ts'
import { afterCall, toText, type Report, type Snapshot, type State } from './state.ts'

const DEFAULT_TIMEOUT_MS = 10_000

/** It is set at the end of each step, so it shows that nothing has left the shell. */
const FINISHED = 'SPAWNKEEP_PROFILE_READ'

type OnTree = (tree: CommandHandle) => void

/** `plain` is a shell of the session's that has read no file. */
export async function readProfile(
  setup: Setup,
  first: State,
  plain: Snapshot,
  onTree: OnTree,
): Promise<State> {
  const { dialect, defaults } = setup
  // The session's own `env` wins over the files, apart from PATH, to which they add.
  const keep = (state: State): State => {
    const names = Object.keys(defaults.env ?? {}).filter((name) => !isPath(setup, name))
    return { ...scrubbed(setup, withoutNames(setup, state, [...names, FINISHED])), cwd: first.cwd }
  }
  const read = keep(await readFiles(setup, first, plain, onTree))
  if (!dialect.promptHooks) return forScripts(read)
  // Hooks may run the workspace's code, so they come after the scrub, and under the session's own rules.
  const hooks = dialect.promptHooks(dialect.assign(FINISHED, '1', false))
  const report = await step(setup, read, 'the prompt hooks', hooks, onTree)
  return forScripts(keep(afterCall(read, report)))
}

async function readFiles(session: Setup, first: State, plain: Snapshot, onTree: OnTree): Promise<State> {
  const { dialect, defaults } = session
  const given = Object.entries(defaults.env ?? {})
  // A terminal window has none of these, and files go by some: they may start tmux if TMUX is blank.
  const env = given.filter(
    ([name, value]) => !(name in nonInteractiveEnv) || nonInteractiveEnv[name] !== value,
  )
  const ownPath = given.findLast(([name]) => isPath(session, name))?.[1]
  const finish = dialect.assign(FINISHED, '1', false)
  const rest = `${ownPath ? dialect.assign('PATH', ownPath, true) : ''}\n${finish}`

  const confinement = await confineProfile(session, toText(plain.cwd))
  try {
    const setup = withConfinement(
      { ...session, defaults: { ...defaults, env: Object.fromEntries(env) } },
      confinement,
    )
    // These rules show the home folder, so the files are kept away from the workspace's code.
    const start = confinement ? { ...first, cwd: '/' } : first
    const fish = fishOf(setup, plain)
    const report = await step(
      setup,
      start,
      'the start-up files',
      dialect.profile(fish ? finish : rest),
      onTree,
    )
    let state = afterCall(start, dialect.readsProfileItself ? { ...report, before: plain } : report)
    if (fish) {
      state = withoutNames(setup, { ...state, cwd: start.cwd }, [FINISHED])
      const exports = await exportsOfFish(setup, state, fish, onTree)
      state = afterCall(state, await step(setup, state, 'the start-up files', exports + rest, onTree))
    }
    if (!confinement) return state
    // What the session's own rules put in the environment, such as their proxy, must stay.
    const { variables } = report.before
    const fromRules = [...plain.variables].filter(([name, value]) => variables.get(name) !== value)
    return withoutNames(
      setup,
      state,
      fromRules.map(([name]) => name),
    )
  } finally {
    await confinement?.dispose()
  }
}

/** The user's fish, if that is their shell. No session runs in it, but one in bash, zsh or sh gets its environment. */
function fishOf({ dialect, shell, onWindows }: Setup, plain: Snapshot): string | undefined {
  if (onWindows || shell.kind === 'powershell') return undefined
  const path = toText(dialect.valueIn(plain.variables.get('SHELL') ?? ''))
  return posix.basename(path) === 'fish' ? path : undefined
}

/** A script that exports what fish has at its first prompt. */
async function exportsOfFish(setup: Setup, state: State, fish: string, onTree: OnTree): Promise<string> {
  const list = String.raw`emit fish_prompt; /bin/sh -c 'printf "\0%s\n\0" "$(export -p)"'`
  const script = `[ ! -x ${quote(fish)} ] || ${quote(fish)} --login --interactive --command ${quote(list)}`
  const { result } = await run(setup, state, `the start-up files of ${fish}`, script, onTree)
  const exports = statements(result.stdout.split('\0').at(-2))
  const isWanted = (statement: string): boolean => /^export (?!(_|(OLD)?PWD|SHLVL)=)\w+=/.test(statement)
  return exports
    .filter(isWanted)
    .map((statement) => `${statement}\n`)
    .join('')
}

/** Runs a script that ends by setting `FINISHED`, and gives its report. */
async function step(
  setup: Setup,
  state: State,
  subject: string,
  script: string,
  onTree: OnTree,
): Promise<Required<Report>> {
  const what = `${subject} of ${setup.shell.path}`
  const { report, result } = await run(setup, state, what, script, onTree)
  const { before, after } = report
  if (before && after?.variables.has(FINISHED)) return { before, after }
  const message = `${what} did not finish: one of them exits, or replaces the shell with another program`
  throw shellError('COMMAND_FAILED', message, result)
}

/** Runs a script in an interactive login shell, and traces what it prints, apart from anything between NULs. */
async function run(
  setup: Setup,
  state: State,
  what: string,
  script: string,
  onTree: OnTree,
): Promise<Outcome> {
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = setup.defaults
  // An interactive shell ignores TERM.
  const options = { timeoutMs, idleTimeoutMs: timeoutMs, graceMs: 100, mergeStderr: true, maxBytes: 8 << 20 }
  const trees: CommandHandle[] = []
  const outcome = await call(setup, state, script, options, (tree) => (trees.push(tree), onTree(tree)), true)
  const { result } = outcome
  for (const { id, pid, tag, client } of isTraced('profile') ? trees : []) {
    const output = result.stdout
      .split('\0')
      .filter((_, index) => index % 2 === 0)
      .join('')
    trace('profile', { id, pid, argv: [setup.shell.path], tag, transport: client.link?.name }, { output })
  }
  if (result.timedOut) throw shellError('ETIMEDOUT', `${what} did not finish within ${timeoutMs} ms`, result)
  return outcome
}

function isPath({ onWindows }: Setup, name: string): boolean {
  return (onWindows ? name.toUpperCase() : name) === 'PATH'
}
