// What `workspacePolicy` does about temporary files and caches, which depends on whether there are mounts.

import type { Confine } from '../../index.js'
import { isWithin, isWithinAny } from './paths.ts'

/** Other programs keep their files in these, and only a mount can put a private one in their place. */
const SHARED = ['/tmp', '/dev/shm']

/** The line in either of pnpm's files that names its store. */
const STORE = /^(store-dir=|storeDir: )"?(.*?)"?$/gm

/** Gives the rules a private `/tmp` or, without mounts, the nearest thing to it. */
export function withTmp(rules: Confine, root: string, hasMounts: boolean): Confine {
  if (hasMounts) return { ...rules, tmp: 'private' }
  const { overlay: _overlay, hide = [], write = [], contents = {}, ...others } = rules
  // The user's caches can then only be read, and the engine points the other package managers to the folder.
  const withOwnStore = (text: string): string =>
    text.replaceAll(STORE, (line, name: string, store: string) =>
      isWithinAny(store, [...write]) ? line : `${name}\${TMPDIR}/.cache/pnpm-store`,
    )
  const files = Object.entries(contents).map(([path, text]) => [
    path,
    /\/pnpm\/(rc|config\.yaml)$/.test(path) && !isWithin(path, root) ? withOwnStore(text) : text,
  ])
  return {
    ...others,
    write,
    hide: [...hide, ...SHARED.filter((folder) => !isWithinAny(folder, [root, ...write]))],
    contents: Object.fromEntries(files),
    tmp: 'folder',
  }
}
