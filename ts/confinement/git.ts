// The settings that git has under `workspacePolicy`.

import { isWithin } from './paths.ts'
import { EXAMPLES, SECRETS } from './places.ts'
import { cleanUrls, isWithheld, withoutMark } from './settings.ts'

/** The engine tells git of this file, whichever others git reads. */
const OWN_SETTINGS = '/run/spawnkeep/gitconfig'
const IGNORE = '/run/spawnkeep/gitignore'
const ATTRIBUTES = '/run/spawnkeep/gitattributes'

/** A mask has the sticky bit. git is given what it has already in place of one, and fails if it has nothing. */
const KEEP_STAGED = `test -k %f || exec cat; git cat-file blob :%f 2>/dev/null || ! echo "this file is hidden" >&2`

/** The other files are read into this one. Nothing inside has a key to sign with. */
const DROPPED = /^(include|includeif|credential)\.|\.gpgsign$/

export interface GitSetting {
  /** The file that has it. */
  origin: string
  name: string
  value: string | undefined
}

/** The user's own settings in the survey's listing, in which U+0001 stands for NUL. */
export function userSettings(listing: string): GitSetting[] {
  const words = listing.split('\u0001')
  return words.flatMap((scope, index) => {
    if (index % 3 !== 0 || scope !== 'global') return []
    const [name, value] = nameAndValue(words[index + 2] ?? '')
    const origin = (words[index + 1] ?? '').replace(/^file:/, '')
    return { origin, name, value }
  })
}

function nameAndValue(entry: string): [name: string, value: string | undefined] {
  const [name = '', ...lines] = entry.split('\n')
  return [name, lines.length > 0 ? lines.join('\n') : undefined]
}

/** The text of the user's `.gitconfig`. It also leads to the policy's settings, for a git that has lost its environment. */
export function userFile(settings: GitSetting[], dropsProxy: boolean): string {
  const kept = settings.filter(
    ({ name, value = '' }) => !DROPPED.test(name) && !isWithheld(name, value, dropsProxy),
  )
  return cleanUrls(
    format([...kept.map(({ name, value }) => [name, value] as const), ['include.path', OWN_SETTINGS]]),
  )
}

/** The text for each of a repository's own settings files that holds a credential, as a clone's URL may. */
export function withoutTokens(files: [path: string, listing: string][]): [path: string, text: string][] {
  return files.flatMap(([path, listing]) => {
    const settings = listing
      .split('\u0001')
      .map(nameAndValue)
      .filter(([name]) => name.includes('.'))
    // The middle of a name may be that of a branch, which can be anything.
    const kept = settings.filter(
      ([name, value = '']) => !isWithheld(name.replace(/\..*\./, '.'), value, false),
    )
    const text = cleanUrls(format(kept))
    return text === format(settings) ? [] : [[path, text]]
  })
}

/**
 * The files that keep git from staging a mask. `hide` and `except` are the entries that differ from the
 * usual secrets. The user's own lines come last, so they win.
 */
export function ownFiles(
  repository: { tracked: unknown[]; ignore: string; attributes: string },
  top: string,
  hide: string[],
  except: string[],
): Record<string, string> {
  const anchored = (entries: string[]): string[] =>
    entries
      .filter((entry) => isWithin(entry, top) && entry !== top && !entry.includes('\n'))
      .map((entry) => entry.slice(top.length).replaceAll(/\\(?!\*)|[?[ ]/g, '\\$&'))
  const spared = [...EXAMPLES, ...SECRETS.map((name) => `${name}/`), ...anchored(except)]
  const lines = (...lists: string[][]): string => `${lists.flat().join('\n')}\n`
  const filtered = (pattern: string): string => `${JSON.stringify(pattern)} filter=spawnkeep`
  return {
    [OWN_SETTINGS]: format([
      ['core.excludesFile', IGNORE],
      ['core.attributesFile', ATTRIBUTES],
      ['filter.spawnkeep.clean', KEEP_STAGED],
      ['filter.spawnkeep.smudge', 'cat'],
      ['filter.spawnkeep.required', 'true'],
      // `git gc` must not take a worktree that is hidden for one that has been deleted.
      ['gc.worktreePruneExpire', 'never'],
      // A mask has its file's time and size but not its inode, and git would try to write it anew.
      ...(repository.tracked.length > 0
        ? [['core.checkStat', 'minimal'] as const, ['core.trustCtime', 'false'] as const]
        : []),
    ]),
    [IGNORE]: lines(
      SECRETS,
      spared.map((name) => `!${name}`),
      anchored(hide),
      [withoutMark(repository.ignore)],
    ),
    [ATTRIBUTES]: lines(
      SECRETS.map(filtered),
      EXAMPLES.map((name) => `${name} !filter`),
      anchored(hide).map(filtered),
      [withoutMark(repository.attributes)],
    ),
  }
}

function format(settings: (readonly [name: string, value: string | undefined])[]): string {
  const quote = (text: string): string => `"${text.replaceAll(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`
  const entries = settings.map(([name, value]) => {
    const [, section, subsection, key] = /^([^.]*)\.(?:(.*)\.)?([^.]*)$/.exec(name) ?? []
    const header = subsection === undefined ? section : `${section} ${quote(subsection)}`
    return `[${header}]\n\t${key}${value === undefined ? '' : ` = ${quote(value)}`}\n`
  })
  return entries.join('')
}
