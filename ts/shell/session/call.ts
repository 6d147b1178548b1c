// One call: a shell that starts from a state, runs a script, and reports.

import type * as api from '../../../index.js'
import type { CommandHandle, Starter } from '../../handle/handle.ts'
import type { Launcher } from '../../handle/launcher.ts'
import { codedError } from '../../protocol/errors.ts'
import { STARTER, type CheckedSpec } from '../../spec/command.ts'
import { withDefaults } from '../../spec/defaults.ts'
import { onAbort } from '../../support/async.ts'
import { lastLines } from '../../text/describe.ts'
import type { Dialect } from './dialects/dialect.ts'
import { MAX_REPORT_BYTES, type Carried, type ScriptChannel } from './script-channel.ts'
import { toBytes, without, type Report, type State } from './state.ts'

/** How much of a script is shown in errors, traces and job lists. */
const SHOWN_CHARS = 1000

/** What stays the same for a session's whole life. */
export interface Setup {
  runtime: Launcher
  shell: api.Shell
  dialect: Dialect
  channel: ScriptChannel
  onWindows: boolean
  /** With the runtime's own merged in. */
  defaults: api.CommandDefaults
  /** Ends what the session has made for itself. */
  release?: (() => Promise<void>) | undefined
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
  let text: string | undefined = ''
  const starter: Starter = ({ signal, ...checked }, start) => {
    // The timeouts and the signal are the call's. A server that it leaves behind outlives them.
    checked.spec.timeoutsSpareLeftovers = true
    const names = Object.keys(options.env ?? {})
    const aborted = signal?.aborted ? { signal } : {}
    const { handle, takeReport } = launch(
      setup,
      { state, script, names, wantsReport: true },
      { ...checked, ...aborted },
      start,
    )
    const stopWatchingSignal = onAbort(signal, () => handle.terminateWith('SIGTERM', 'abort'))
    // This is the first to hear of the end, and so comes before `run` frees the output.
    const onDone = (): void => {
      stopWatchingSignal()
      text = takeReport()
    }
    void handle.done.then(onDone, onDone)
    onTree(handle)
    return handle
  }
  const spec = {
    windowsVerbatimArguments: false,
    ...withDefaults(options, { leftovers: 'keep', ...setup.defaults } as api.CommandDefaults),
    ...setup.dialect.launch(setup.shell.path, forProfile),
    [STARTER]: starter,
  }
  let ran: Omit<Outcome, 'report'>
  try {
    ran = { result: await setup.runtime.run(spec) }
  } catch (error) {
    const failure = error as api.CommandError
    if (!failure?.result) throw error
    ran = { result: failure.result as api.RunResult, failure }
  }
  if (text === undefined) {
    const message = `the session's state has not been kept, as its report takes more than ${MAX_REPORT_BYTES} bytes`
    throw Object.assign(codedError('OUTPUT_LIMIT', message), { result: ran.result })
  }
  return { ...ran, report: setup.dialect.parse(text) }
}

interface Launch {
  state: State
  script: string
  /** The variables that this call sets or removes for itself. */
  names: string[]
  wantsReport: boolean
}

export function launch(
  { shell, dialect, channel, onWindows }: Setup,
  { state: whole, script, names, wantsReport }: Launch,
  checked: CheckedSpec,
  start: (checked: CheckedSpec) => CommandHandle,
): Carried {
  const fold = (name: string): string => (onWindows ? name.toUpperCase() : name)
  const state = names.length > 0 ? without(whole, (name) => names.map(fold).includes(fold(name))) : whole
  const { program } = checked.spec
  const { cwd, overrides = [] } = dialect.startWith?.(state) ?? {}
  program.env.overrides?.push(...overrides)
  // The shell enters the directory itself, as that may have gone, or have a name that is not UTF-8.
  if (state.cwd !== undefined) program.cwd = cwd ?? (onWindows ? '\\' : '/')
  // A slice would keep the whole script in memory for as long as the tree lives.
  checked.shownArgv = [shell.path, '-c', Buffer.from(script.slice(0, SHOWN_CHARS)).toString()]
  return channel(
    checked,
    start,
    (reportPath) => dialect.code({ state, script: toBytes(script), reportPath }),
    wantsReport,
  )
}

export function quoteErrors({ stdout, stderr }: api.RunResult): string {
  return stderr.length > 0 ? lastLines('stderr', stderr) : lastLines('output', stdout)
}
