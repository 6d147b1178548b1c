// Lets the leak check see the commands that any copy of this package starts.

import type { Handle } from '../../index.js'
import { sharedByAllVersions } from '../support/thread.ts'

/** What an observer may use of a command, which can come from another version of the package. */
export interface ObservedCommand extends Pick<Handle, 'processes' | 'terminate' | 'waitForExit'> {
  readonly argv: readonly string[]
  readonly referenced: boolean
  readonly released: boolean
  readonly terminating: boolean
  readonly proof: { readonly given: boolean }
  readonly closed: Promise<void>
}

/** Functions, by name, that are told of each new command while the code that starts it is still on the stack. */
export const observers = sharedByAllVersions(
  'observers',
  () => new Map<string, (command: ObservedCommand) => void>(),
)
