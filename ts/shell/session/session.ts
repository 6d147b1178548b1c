// A shell that remembers. Each call is a new shell, which restores the state and reports it afterwards.

import type * as api from '../../../index.js'
import { filesOf } from '../../files/files.ts'
import { Service } from '../../files/service.ts'
import type { CommandHandle } from '../../handle/handle.ts'
import { codedError } from '../../protocol/errors.ts'
import * as check from '../../spec/check.ts'
import { allFinished, noop, unlessAborted } from '../../support/async.ts'
import { call, EMPTY_CALL, endedByItself, shellError, showPath, type Options, type Setup } from './call.ts'
import { commandSpec } from './command.ts'
import type { Confined } from './confinement.ts'
import { checkCallOptions, checkScript } from './options.ts'
import { afterCall, EMPTY_STATE, type Report, type State } from './state.ts'

export class ShellSession implements api.ShellSession {
  readonly shell: api.Shell
  readonly confinement: api.Confinement | undefined
  readonly files: api.Files
  readonly #setup: Setup
  readonly #fileService: Service
  readonly #release: Confined['release']
  /** The trees of its calls. */
  readonly #trees = new Set<CommandHandle>()
  /** The trees that others have started from `command()`, and that are theirs to end. */
  readonly #commands = new Set<CommandHandle>()
  #state: State
  /** The last state that a shell is known to have restored. */
  #restorable: State
  /** The call or remembered command that started last. An earlier command's changes no longer count. */
  #latest: CommandHandle | undefined
  /** Settles when the calls so far have finished. */
  #queue: Promise<unknown> = Promise.resolve()
  #disposal: Promise<void> | undefined

  constructor(setup: Setup, confined: Confined | undefined, state: State, trees: Iterable<CommandHandle>) {
    this.shell = setup.shell
    this.confinement = confined?.confinement
    this.#setup = setup
    const { user, confine } = setup.defaults
    this.#fileService = new Service(setup.runtime, { cwd: setup.onWindows ? '\\' : '/', user, confine })
    this.files = filesOf(this.#fileService, () => Buffer.from(this.#state.cwd ?? '', 'latin1'))
    this.#release = confined?.release
    this.#state = this.#restorable = state
    for (const tree of trees) hold(this.#trees, tree)
  }

  get cwd(): string {
    return showPath(this.#setup, this.#state.cwd)
  }

  // These are arrow functions, so that callers can take them off the session.

  readonly run = (async (script: string, given: Options = {}): Promise<api.ShellResult> => {
    checkScript(script)
    const options = checkCallOptions(given)
    const { signal } = options
    const earlier = this.#queue
    // A call that is aborted while it waits starts nothing, so it need not wait any longer.
    const turn = signal ? unlessAborted(earlier, signal).catch(noop) : earlier
    const result = (signal?.aborted ? Promise.resolve() : turn).then(() => this.#call(script, options))
    this.#queue = result.catch(noop).then(() => earlier)
    return await result
  }) as api.ShellSession['run']

  readonly command = (script: string, options: api.ShellCommandOptions = {}): api.CommandSpec => {
    checkScript(script)
    const given = check.fields(options, 'options', ['remember'])
    const remember = check.optional(check.flag, given.remember, 'options.remember') ?? false
    const state = this.#present()
    return commandSpec(this.#setup, {
      script,
      cwd: this.cwd,
      // A remembered command takes its turn among the calls, so it follows whatever came before its start.
      state: remember ? () => this.#present() : () => state,
      wantsReport: remember,
      onStart: (tree, origin) => {
        hold(this.#commands, tree)
        if (!remember || tree.aborted) return undefined
        this.#latest = tree
        return (report) => this.#remember(tree, origin, report)
      },
    })
  }

  readonly list = (): CommandHandle[] =>
    [...this.#trees].filter(({ settled, hasEnded, released }) => settled && !hasEnded && !released)

  readonly dispose = (): Promise<void> => (this.#disposal ??= this.#dispose())

  async [Symbol.asyncDispose](): Promise<void> {
    await this.dispose()
  }

  async #call(script: string, options: Options): Promise<api.ShellResult> {
    const origin = this.#present()
    const { report, result, failure } = await call(this.#setup, origin, script, options, (tree) => {
      hold(this.#trees, tree)
      if (!tree.aborted) this.#latest = tree
    })
    const { before, after } = report
    const isWhole = endedByItself(result)
    if (!before && isWhole) {
      const message = (await this.#dropIfBroken(origin))
        ? "could not restore the session's state, so the script has not run, and the last call's changes are dropped"
        : 'exited before it could run the script'
      throw shellError('COMMAND_FAILED', `${this.shell.path} ${message}`, result)
    }
    const hasMoved = before !== undefined && before.cwd !== origin.cwd
    if (before && !this.#disposal) {
      this.#restorable = origin
      if (hasMoved && this.#state.cwd === origin.cwd) this.#state = { ...this.#state, cwd: before.cwd }
      if (after && isWhole) this.#state = afterCall(this.#state, { before, after }, origin)
    }
    const whole = Object.assign(
      result,
      { cwd: this.cwd },
      hasMoved && { lostCwd: showPath(this.#setup, origin.cwd) },
      isWhole && !after && { stateLost: true as const },
    )
    if (failure) throw failure
    return whole
  }

  #remember(tree: CommandHandle, origin: State, { before, after }: Report): void {
    if (this.#disposal || this.#latest !== tree) return
    if (!before) {
      this.#queue = Promise.all([this.#queue, this.#dropIfBroken(origin).catch(noop)]).then(noop)
      return
    }
    this.#restorable = origin
    if (after) this.#state = afterCall(this.#state, { before, after }, origin)
  }

  /**
   * A shell has not got as far as its script. The cause may be an option of that call's own, so the state is
   * tried by itself. If that fails too, the session goes back to the one before, and this gives true.
   */
  async #dropIfBroken(state: State): Promise<boolean> {
    if (state === this.#restorable || this.#disposal) return false
    const { report, result } = await call(this.#setup, state, '', EMPTY_CALL, (tree) =>
      hold(this.#trees, tree),
    )
    const isBroken = !report.before && endedByItself(result) && this.#state === state
    if (isBroken) this.#state = this.#restorable
    return isBroken
  }

  #present(): State {
    if (this.#disposal) throw codedError('DISPOSED', 'the shell session has been disposed')
    return this.#state
  }

  async #dispose(): Promise<void> {
    this.#state = this.#restorable = { ...EMPTY_STATE, cwd: this.#state.cwd }
    try {
      const endings = [...this.#trees].map((tree) => tree[Symbol.asyncDispose]())
      await allFinished([...endings, this.#fileService.dispose(), this.#queue])
    } finally {
      // Ending the confinement would end the commands in it, so it stays for as long as they do.
      const living = [...this.#commands].filter(({ hasEnded }) => !hasEnded)
      if (living.length === 0) await this.#release?.()
      else
        Promise.all(living.map(({ closed }) => closed))
          .then(this.#release)
          .catch(noop)
    }
  }
}

/** Keeps a tree in a set until its last event. */
function hold(trees: Set<CommandHandle>, tree: CommandHandle): void {
  trees.add(tree)
  void tree.closed.then(() => trees.delete(tree))
}
