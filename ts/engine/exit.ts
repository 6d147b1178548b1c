// Makes an exiting host wait for its trees.
//
// The addon does that from the C library's exit handlers, which come after every `exit` listener.
// Windows runs those only once it has stopped the engine's thread, and Bun skips them.

import { sep } from 'node:path'
import { isMainThread } from 'node:worker_threads'
import { addon } from '../native/load.ts'
import { sharedByThisBuild } from '../support/thread.ts'

/** Called for each new client. */
export function waitForTreesAtExit(): void {
  if (!isMainThread || (sep === '/' && process.versions.bun === undefined)) return
  sharedByThisBuild('exit listener', () => process.once('exit', () => addon().finishTrees()))
}
