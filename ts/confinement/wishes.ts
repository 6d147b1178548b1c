// The caller's `write`, `hide` and `except`, which beat the policy's own rules.

import { posix } from 'node:path'
import type { WorkspacePolicyOptions } from '../../index.js'
import { absoluteEntry, distinct, isWithinAny, matches, plain } from './paths.ts'

/** The caller's lists, with absolute paths. `shown` has the entries of both `except` and `write`. */
export type Wishes = Record<'write' | 'hide' | 'shown', string[]>

export type Lists = Record<'write' | 'hide' | 'except' | 'readOnly' | 'overlay', string[]> & {
  contents: Record<string, string>
}

export function wishesOf(
  { write = [], hide = [], except = [] }: WorkspacePolicyOptions,
  root: string,
  home: string,
): Wishes {
  const absolute = (entry: string, escape: (path: string) => string): string =>
    absoluteEntry(entry, escape(root), escape(home))
  const places = write.map((entry) => posix.resolve(absolute(entry, String)))
  return {
    write: places,
    hide: hide.map((entry) => absolute(entry, plain)),
    shown: [...except.map((entry) => absolute(entry, plain)), ...places.map(plain)],
  }
}

export function isShown({ shown }: Wishes, path: string): boolean {
  return shown.some((entry) => matches(entry, path))
}

/** Adds the caller's lists, and takes out each of the policy's entries that would beat one of them. */
export function withWishes(wishes: Wishes, root: string, own: Lists): Lists {
  const isHidden = (path: string): boolean => wishes.hide.some((entry) => matches(entry, path, true))
  const files = Object.entries(own.contents).filter(([path]) => !isShown(wishes, path) && !isHidden(path))
  const keepsExcept = (entry: string): boolean =>
    entry.includes('/**/') ? !wishes.hide.includes(entry) : !isHidden(entry)
  return {
    write: distinct(own.write),
    readOnly: distinct(own.readOnly.filter((entry) => !isShown(wishes, entry.replace(/\*?\/\*$/, '')))),
    hide: distinct([...own.hide, ...wishes.hide]),
    except: distinct([plain(root), ...own.except.filter(keepsExcept), ...wishes.shown]),
    overlay: own.overlay.filter((path) => !isHidden(path) && !isWithinAny(path, wishes.write)),
    contents: Object.fromEntries(files),
  }
}
