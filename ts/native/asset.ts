// The binaries as assets of a Node single executable.

import { lstatSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { BUILD } from '../support/thread.ts'

/** The asset of this name, if the program is a single executable that has one. */
export function asset(name: string): Buffer | undefined {
  try {
    const sea = process.getBuiltinModule('node:sea')
    return Buffer.from(sea.getRawAsset(name) as ArrayBuffer)
  } catch {
    return undefined
  }
}

/** Calls `load` with a file that holds `bytes`, in a folder that no other user can write to. */
export function withFile<T>(
  name: string,
  bytes: Buffer,
  cache: string | undefined,
  load: (file: string) => T,
): T {
  // Windows cannot remove a library that is loaded, so a copy that can be used again comes first.
  const cached = cache === undefined ? undefined : copyInto(cache, `${BUILD}-${name}`, bytes)
  if (cached !== undefined) return load(cached)
  const folder = mkdtempSync(join(tmpdir(), 'spawnkeep-'))
  try {
    writeFileSync(join(folder, name), bytes)
    return load(join(folder, name))
  } finally {
    if (process.platform !== 'win32') rmSync(folder, { recursive: true })
  }
}

/** Gives nothing if the folder cannot be written to, or is not this user's alone. */
function copyInto(folder: string, name: string, bytes: Buffer): string | undefined {
  const file = join(folder, name)
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    const { uid, mode } = lstatSync(folder)
    if (process.geteuid && (uid !== process.geteuid() || (mode & 0o022) !== 0)) return undefined
    if (lstatSync(file, { throwIfNoEntry: false }) && readFileSync(file).equals(bytes)) return file
    const draft = mkdtempSync(`${file}-`)
    try {
      writeFileSync(join(draft, name), bytes)
      renameSync(join(draft, name), file)
    } finally {
      rmSync(draft, { recursive: true })
    }
    return file
  } catch {
    return undefined
  }
}
