// One call: a shell that starts from a state, runs a script, and reports.

import type * as api from '../../../index.js'
import type { CommandHandle, Starter } from '../../handle/handle.ts'
import type { Launcher } from '../../handle/launcher.ts'
import { codedError } from '../../protocol/errors.ts'
import { run } from '../../run/run.ts'
import { STARTER, type CheckedSpec } from '../../spec/command.ts'
import { withDefaults } from '../../spec/defaults.ts'
import { onAbort } from '../../support/async.ts'
import { lastLines } from '../../text/describe.ts'
import type { Dialect } from './dialects/dialect.ts'
import { MAX_REPORT_BYTES, type ScriptChannel } from './script-channel.ts'
import { toBytes, toText, withAncestors, without, type Bytes, type Report, type State } from './state.ts'

/** How much of a script is shown in errors, traces and job lists. */
const SHOWN_CHARS = 1000

/** For a shell that runs an empty script. The session's own timeouts are for its calls. */
export const EMPTY_CALL = { timeoutMs: 60_000, idleTimeoutMs: 60_000 }

/** What stays the same for a session's whole life. */
export interface Setup {
  runtime: Launcher
  shell: api.Shell
  dialect: Dialect
  channel: ScriptChannel
  onWindows: boolean
  /** With the runtime's own merged in. */
  defaults: api.CommandDefaults
}

export type Options = Omit<api.RunSpec, 'argv'>

export interface Outcome {
  report: Report
  result: api.RunResult
  /** What `run` has thrown although the shell ran, such as `COMMAND_FAILED`. */
  failure?: api.CommandError
}

/** Runs a script from `state`. `onTree` gets its tree as soon as there is one. */
export async function call(
  setup: Setup,
  state: State,
  script: string,
  options: Options,
  onTree: (tree: CommandHandle) => void,
  forProfile = false,
): Promise<Outcome> {
  let report: Report | undefined = {}
  const starter: Starter = ({ signal, ...checked }, start) => {
    // The timeouts and the signal are the call's. A server that it leaves behind outlives them.
    checked.spec.timeoutsSpareLeftovers = true
    // The shell enters the directory itself, as that may have gone.
    if (state.cwd !== undefined) checked.spec.program.cwd = setup.onWindows ? '\\' : '/'
    const directories = state.cwd === undefined ? [] : withAncestors(state.cwd)
    const names = Object.keys(options.env ?? {})
    const aborted = signal?.aborted ? { signal } : {}
    const { handle, takeReport } = launch(
      setup,
      { state, directories, script, names, wantsReport: true },
      { ...checked, ...aborted },
      start,
    )
    const stopWatchingSignal = onAbort(signal, () => handle.terminateWith('SIGTERM', 'abort'))
    // This is the first to hear of the end, and so comes before `run` frees the output.
    const onDone = (): void => {
      stopWatchingSignal()
      report = takeReport()
    }
    void handle.done.then(onDone, onDone)
    onTree(handle)
    return handle
  }
  const spec = {
    windowsVerbatimArguments: false,
    ...withDefaults(options, { leftovers: 'keep', ...setup.defaults } as api.CommandDefaults),
    ...setup.dialect.launch(setup.shell.path, script, forProfile),
    [STARTER]: starter,
  }
  let ran: Omit<Outcome, 'report'>
  try {
    ran = { result: (await run(setup.runtime.start, spec)) as api.RunResult }
  } catch (error) {
    const failure = error as api.CommandError
    if (!failure?.result) throw error
    ran = { result: failure.result as api.RunResult, failure }
  }
  if (report === undefined) {
    const message = `the session's state has not been kept, as its report takes more than ${MAX_REPORT_BYTES} bytes`
    throw Object.assign(codedError('OUTPUT_LIMIT', message), { result: ran.result })
  }
  return { ...ran, report }
}

interface Launch {
  state: State
  /** The script runs in the first of these that exists. Without any, it runs in the spec's. */
  directories: readonly Bytes[]
  script: string
  /** The variables that this call sets or removes for itself. */
  names: string[]
  wantsReport: boolean
}

interface Launched {
  handle: CommandHandle
  /** Call it once, after the shell has exited. It gives nothing if the report was too long. */
  takeReport(): Report | undefined
}

export function launch(
  setup: Setup,
  { state: whole, directories, script, names, wantsReport }: Launch,
  checked: CheckedSpec,
  start: (checked: CheckedSpec) => CommandHandle,
): Launched {
  const { shell, dialect, channel } = setup
  const state = withoutNames(setup, whole, names)
  const { program } = checked.spec
  const searchPath = program.env.overrides?.findLast((entry) => /^path=/i.test(entry))?.slice('PATH='.length)
  const { cwd, overrides = [] } = dialect.startWith?.(state, directories) ?? {}
  program.env.overrides?.push(...overrides)
  if (cwd !== undefined) program.cwd = cwd
  // A slice would keep the whole script in memory for as long as the tree lives.
  checked.shownArgv = [shell.path, '-c', Buffer.from(script.slice(0, SHOWN_CHARS)).toString()]
  if (checked.spec.name !== undefined) program.shownArgv = checked.shownArgv
  const { handle, takeReport } = channel(
    checked,
    start,
    (reportPath) => dialect.code({ state, directories, script: toBytes(script), reportPath, searchPath }),
    wantsReport,
  )
  const parse = (text: Bytes | undefined): Report | undefined =>
    text === undefined ? undefined : dialect.parse(text, state)
  return { handle, takeReport: () => parse(takeReport()) }
}

/** Leaves these variables to the environment that a shell is started with. */
export function withoutNames({ onWindows }: Setup, state: State, names: readonly string[]): State {
  if (names.length === 0) return state
  const fold = (name: string): string => (onWindows ? name.toUpperCase() : name)
  const dropped = new Set(names.map(fold))
  return without(state, (name) => dropped.has(fold(name)))
}

export function endedByItself({ endedBy, signal }: Pick<api.RunResult, 'endedBy' | 'signal'>): boolean {
  return endedBy === 'exit' && signal === null
}

/** Git Bash gives a Windows path with forward slashes. */
export function showPath({ onWindows }: Setup, path: Bytes = ''): string {
  return onWindows ? toText(path).replaceAll('/', '\\') : toText(path)
}

/** The error for a shell that has not done what the session asked. It quotes what the shell said. */
export function shellError(
  code: 'COMMAND_FAILED' | 'ETIMEDOUT',
  message: string,
  result: api.RunResult,
): Error {
  // Nobody else has such a shell's handle.
  if (result.endedBy === 'terminate') return codedError('DISPOSED', 'the runtime has been disposed')
  const { stdout, stderr } = result
  const quote = stderr.length > 0 ? lastLines('stderr', stderr) : lastLines('output', stdout)
  return Object.assign(codedError(code, message + quote), { result })
}
