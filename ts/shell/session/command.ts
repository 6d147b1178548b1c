// `session.command()`: the spec of a shell that somebody else starts, as a job, a terminal or a handle.

import type * as api from '../../../index.js'
import type { CommandHandle, Starter } from '../../handle/handle.ts'
import * as check from '../../spec/check.ts'
import { STARTER } from '../../spec/command.ts'
import { overrides } from '../../spec/environment.ts'
import { endedByItself, launch, showPath, type Setup } from './call.ts'
import { toBytes, toText, type Report, type State } from './state.ts'

export interface CommandPlan {
  script: string
  /** What the spec gives as its `cwd`. */
  cwd: string
  /** Gives the state to start from. It is called at each start. */
  state: () => State
  /** Hears of each start. What it returns is told what the shell reports, if that ends by itself. */
  onStart: (tree: CommandHandle, origin: State) => ((report: Report) => void) | undefined
  wantsReport: boolean
}

export function commandSpec(setup: Setup, plan: CommandPlan): api.CommandSpec {
  const { script, cwd, wantsReport } = plan
  const { timeoutMs: _, idleTimeoutMs: __, env = {}, ...defaults } = setup.defaults
  const starter: Starter = (checked, start) => {
    if (start !== setup.runtime.start) {
      throw check.invalid(
        "this command belongs to a shell session of another runtime; start it with that runtime's functions, or with createJobs({ runtime })",
      )
    }
    const state = plan.state()
    const { program } = checked.spec
    // The caller may have replaced `cwd` or `env` in the spec, and those then win over the state.
    const own = overrides(env, 'env')
    const callEnv = (program.env.overrides ?? []).filter((entry) => !own.includes(entry))
    program.env.overrides = [...own, ...callEnv]
    const names = callEnv.map((entry) => entry.split('=', 1)[0] ?? '')
    const directory = program.cwd === cwd ? state.cwd : undefined
    // The start then fails if the directory has gone. Only the shell can name one that is not UTF-8.
    if (directory !== undefined)
      program.cwd = toBytes(toText(directory)) === directory ? showPath(setup, directory) : '/'
    const directories = directory === undefined ? [] : [directory]

    const { handle, takeReport } = launch(
      setup,
      { state, directories, script, names, wantsReport },
      checked,
      start,
    )
    const onReport = plan.onStart(handle, state)
    if (!wantsReport) return handle
    onceOver(handle, () => {
      const [report, { endedBy = 'exit', outcome }] = [takeReport(), handle]
      if (report && outcome && endedByItself({ endedBy, ...outcome })) onReport?.(report)
    })
    return handle
  }
  const spec = { ...defaults, env: { ...env }, ...setup.dialect.launch(setup.shell.path, script, false), cwd }
  return Object.assign(spec, { [STARTER]: starter })
}

/** Calls `listener` when the root has exited or failed, before any promise or other watcher tells of that. */
function onceOver(handle: CommandHandle, listener: () => void): void {
  let isOver = false
  handle.watch(() => {
    if (isOver || !(handle.outcome ?? handle.settled)) return
    isOver = true
    listener()
  })
}
