// Paths and patterns on the runtime's machine, which is Linux whatever the host is.

import { posix } from 'node:path'

export function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(posix.join(folder, '/'))
}

export function isWithinAny(path: string, folders: readonly string[]): boolean {
  return folders.some((folder) => isWithin(path, folder))
}

/** An entry of `hide`, `readOnly` or `except` that matches only this path. */
export function plain(path: string): string {
  return path.replaceAll('*', '\\*')
}

export function absoluteEntry(entry: string, start: string, home: string): string {
  if (entry.startsWith('~/')) return posix.join(home, entry.slice(2))
  return posix.join(posix.isAbsolute(entry) ? '/' : start, entry)
}

/** Whether an absolute entry matches `path` or, with `orAbove`, one of the folders that hold it. */
export function matches(entry: string, path: string, orAbove = false): boolean {
  const parts = entry.split('/').filter(Boolean)
  const source = parts.map((part) => (part === '**' ? '(?:/[^/]+)*' : `/${nameSource(part)}`)).join('')
  return new RegExp(`^${source}${orAbove ? '(?:/|$)' : '$'}`).test(path)
}

function nameSource(name: string): string {
  return name.replaceAll(/\\\*|\W/g, (found) => (found === '*' ? '[^/]*' : `[\\${found.at(-1)}]`))
}

export function distinct<T>(items: readonly T[]): T[] {
  return [...new Set(items)]
}
