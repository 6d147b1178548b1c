// The options of the `child_process` functions that restrict a child. They are never dropped: a call
// that cannot honour them throws, and its program does not run.

import { codedError } from '../protocol/errors.ts'
import { checkCommand, type CheckedSpec } from '../spec/command.ts'
import { RESTRICTIONS } from './register.ts'

export class Restrictions {
  /** A spec that has the restrictions and nothing else of the call. */
  readonly checked: CheckedSpec
  /** Why the start has failed, if Node's errno would not name the cause. The call throws it. */
  failure: Error | undefined
  readonly #names: string[]

  /** Gives nothing if `options` has none of them. */
  static read(options: Record<string, unknown>): Restrictions | undefined {
    const names = RESTRICTIONS.filter((key) => options[key] !== undefined)
    return names.length === 0 ? undefined : new Restrictions(names, options)
  }

  private constructor(names: string[], options: Record<string, unknown>) {
    this.#names = names
    this.checked = checkCommand({
      ...Object.fromEntries(names.map((name) => [name, options[name]])),
      argv: ['any'],
    })
  }

  /** Throws, in place of leaving the child to the runtime's own functions. */
  refuse(cause: string): never {
    this.failure = codedError(
      'UNSUPPORTED',
      `${this.#names.join(' and ')} cannot be enforced, because this child cannot be contained: ${cause}`,
    )
    throw this.failure
  }
}
