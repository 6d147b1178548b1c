// Checks the version of an optional peer when its entry is used. In `package.json` every version is
// allowed, because a range there would stop the installation of projects that never use the entry.

import { codedError } from '../protocol/errors.ts'

/** Throws `UNSUPPORTED` if `version` is older than `oldest`. A version that cannot be found out is let through. */
export function requirePeer(user: string, name: string, version: string | undefined, oldest: string): void {
  if (version === undefined || compareVersions(version, oldest) >= 0) return
  throw codedError('UNSUPPORTED', `${user} needs ${name} ${oldest} or later, but this project has ${version}`)
}

/** The version of the package that `name` resolves to. */
export function installedVersion(require: NodeJS.Require, name: string): string | undefined {
  try {
    return (require(`${name}/package.json`) as { version?: string }).version
  } catch {
    return undefined
  }
}

/** Orders two semantic versions. A prerelease comes before its release. */
function compareVersions(one: string, other: string): number {
  const [a, b] = [parse(one), parse(other)]
  const byNumbers = a.numbers.map((number, index) => number - (b.numbers[index] ?? 0)).find(Boolean)
  if (byNumbers !== undefined) return byNumbers
  if (a.prerelease === undefined || b.prerelease === undefined)
    return Number(a.prerelease === undefined) - Number(b.prerelease === undefined)
  return a.prerelease.localeCompare(b.prerelease, 'en', { numeric: true })
}

function parse(version: string): { numbers: number[]; prerelease: string | undefined } {
  const [, release = '', prerelease] = /^([\d.]+)(?:-([^+]+))?/.exec(version) ?? []
  return { numbers: release.split('.').map(Number), prerelease }
}
