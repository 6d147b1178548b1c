// A policy is merged with its runtime's default rules, and its exceptions would then lift those too.

import { posix } from 'node:path'
import type { Confine } from '../../index.js'
import type { Surroundings } from './home.ts'
import { absoluteEntry, matches, plain } from './paths.ts'

/** Leaves out of `around` whatever the default rules hide. Their relative paths start from `start`. */
export function respectingDefaults(around: Surroundings, usual: Confine, start: string): Surroundings {
  const isHidden = protectedBy(usual.hide, usual, start, around.home)
  return {
    ...around,
    shown: around.shown.filter((path) => !isHidden(path)),
    overlay: around.overlay.filter((path) => !isHidden(path)),
    contents: Object.fromEntries(Object.entries(around.contents).filter(([path]) => !isHidden(path))),
  }
}

/** Tells whether a path is under one of `entries`, which is a list of `rules`, and is not given back by those. */
export function protectedBy(
  entries: readonly string[] = [],
  rules: Confine,
  start: string,
  home: string,
): (path: string) => boolean {
  const { except = [], overlay = [], contents = {} } = rules
  const covers = (list: readonly string[], path: string): boolean =>
    list.some((entry) => matches(absoluteEntry(entry, plain(start), plain(home)), path))
  const givenBack = [...except, ...[...overlay, ...Object.keys(contents)].map(plain)]
  const isProtected = (path: string): boolean =>
    !covers(givenBack, path) && (covers(entries, path) || (path !== '/' && isProtected(posix.dirname(path))))
  return (path) => entries.length > 0 && isProtected(path)
}
