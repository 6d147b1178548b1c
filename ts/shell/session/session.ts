// A shell that remembers. Each call is a new shell, which restores the state and reports it afterwards.

import type * as api from '../../../index.js'
import type { CommandHandle, Starter } from '../../handle/handle.ts'
import { codedError } from '../../protocol/errors.ts'
import * as check from '../../spec/check.ts'
import { STARTER } from '../../spec/command.ts'
import { overrides } from '../../spec/environment.ts'
import { allFinished, noop, unlessAborted } from '../../support/async.ts'
import { call, launch, quoteErrors, type Options, type Setup } from './call.ts'
import { afterCall, EMPTY_STATE, toText, type State } from './state.ts'

const MAX_SCRIPT_BYTES = 8 << 20

export class ShellSession implements api.ShellSession {
  readonly shell: api.Shell
  readonly #setup: Setup
  readonly #trees = new Set<CommandHandle>()
  #state: State
  /** The last state that a shell is known to have restored. */
  #restorable: State
  /** Settles when the calls so far have finished. */
  #queue: Promise<unknown> = Promise.resolve()
  #disposal: Promise<void> | undefined

  constructor(setup: Setup, state: State, trees: Iterable<CommandHandle>) {
    this.shell = setup.shell
    this.#setup = setup
    this.#state = this.#restorable = state
    for (const tree of trees) this.#own(tree)
  }

  get cwd(): string {
    return showPath(this.#state.cwd ?? '', this.#setup)
  }

  // These are arrow functions, so that callers can take them off the session.

  readonly run = (async (script: string, given: Options = {}): Promise<api.ShellResult> => {
    checkScript(script)
    const options: Options = { ...check.record(given, 'options') }
    for (const key of ['argv', 'cwd', 'user', 'confine']) {
      if (Reflect.get(options, key) !== undefined)
        throw check.invalid(`options.${key} belongs to the session, and a call cannot change it`)
    }
    const signal = check.optional(check.abortSignal, options.signal, 'signal')
    const earlier = this.#queue
    // A call that is aborted while it waits starts nothing, so it need not wait any longer.
    const turn = signal ? unlessAborted(earlier, signal).catch(noop) : earlier
    const result = (signal?.aborted ? Promise.resolve() : turn).then(() => this.#call(script, options))
    this.#queue = result.catch(noop).then(() => earlier)
    return await result
  }) as api.ShellSession['run']

  readonly command = (script: string): api.CommandSpec => {
    checkScript(script)
    this.#checkIsOpen()
    const [setup, state, { cwd }] = [this.#setup, this.#state, this]
    const { env = {} } = setup.defaults
    const starter: Starter = (checked, start) => {
      const { program } = checked.spec
      // The caller may have replaced `cwd` or `env` in the spec, and those then win over the state.
      const own = overrides(env, 'env')
      const callEnv = (program.env.overrides ?? []).filter((entry) => !own.includes(entry))
      program.env.overrides = [...own, ...callEnv]
      const names = callEnv.map((entry) => entry.split('=', 1)[0] ?? '')
      const place = program.cwd === cwd ? state : { ...state, cwd: undefined }
      return launch(setup, { state: place, script, names, wantsReport: false }, checked, start).handle
    }
    const spec = { ...setup.defaults, env: { ...env }, ...setup.dialect.launch(this.shell.path, false), cwd }
    return Object.assign(spec, { [STARTER]: starter })
  }

  readonly list = (): CommandHandle[] =>
    [...this.#trees].filter(({ settled, hasEnded, released }) => settled && !hasEnded && !released)

  readonly dispose = (): Promise<void> => (this.#disposal ??= this.#dispose())

  async [Symbol.asyncDispose](): Promise<void> {
    await this.dispose()
  }

  async #call(script: string, options: Options): Promise<api.ShellResult> {
    this.#checkIsOpen()
    const state = this.#state
    const { report, result, failure } = await call(this.#setup, state, script, options, (tree) =>
      this.#own(tree),
    )
    const { before, after } = report
    const endedByItself = result.endedBy === 'exit' && result.signal === null
    if (!before && endedByItself) {
      this.#state = this.#restorable
      const message = `${this.shell.path} could not restore the session's state, so the script has not run, and the last call's changes are dropped`
      throw Object.assign(codedError('COMMAND_FAILED', message + quoteErrors(result)), { result })
    }
    if (before && !this.#disposal) {
      this.#restorable = state
      this.#state =
        after && endedByItself ? afterCall(state, { before, after }) : { ...state, cwd: before.cwd }
    }
    const lostCwd = before && state.cwd !== before.cwd && { lostCwd: showPath(state.cwd ?? '', this.#setup) }
    const whole = Object.assign(result, { cwd: this.cwd }, lostCwd)
    if (failure) throw failure
    return whole
  }

  #own(tree: CommandHandle): void {
    this.#trees.add(tree)
    void tree.closed.then(() => this.#trees.delete(tree))
  }

  #checkIsOpen(): void {
    if (this.#disposal) throw codedError('DISPOSED', 'the shell session has been disposed')
  }

  async #dispose(): Promise<void> {
    this.#state = this.#restorable = { ...EMPTY_STATE, cwd: this.#state.cwd }
    try {
      await allFinished([...[...this.#trees].map((tree) => tree[Symbol.asyncDispose]()), this.#queue])
    } finally {
      await this.#setup.release?.()
    }
  }
}

function checkScript(script: unknown): void {
  const bytes = Buffer.byteLength(check.text(script, 'script'))
  if (bytes > MAX_SCRIPT_BYTES)
    throw codedError('E2BIG', `script takes ${bytes} bytes, over the limit of ${MAX_SCRIPT_BYTES}`)
}

/** Git Bash gives a Windows path with forward slashes. */
function showPath(path: string, { onWindows }: Setup): string {
  return onWindows ? toText(path).replaceAll('/', '\\') : toText(path)
}
