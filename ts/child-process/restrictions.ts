// The options of the `child_process` functions that restrict a child. They are never dropped: a call
// that cannot honour them throws, and its program does not run.

import { codedError } from '../protocol/errors.ts'
import type { Program } from '../protocol/wire.ts'
import { checkOptions, RESTRICTION_KEYS } from '../spec/options.ts'

export class Restrictions {
  /** The restrictions in the engine's terms, and nothing else of the call. */
  readonly program: Partial<Program>
  /** Why the start has failed, if Node's errno would not name the cause. The call throws it. */
  failure: Error | undefined
  readonly #names: string[]

  /** Gives nothing if `options` has none of them. */
  static read(options: Record<string, unknown>): Restrictions | undefined {
    const names = RESTRICTION_KEYS.filter((key) => options[key] !== undefined)
    return names.length === 0 ? undefined : new Restrictions(names, options)
  }

  private constructor(names: string[], options: Record<string, unknown>) {
    this.#names = names
    this.program = checkOptions(Object.fromEntries(names.map((name) => [name, options[name]]))).program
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
