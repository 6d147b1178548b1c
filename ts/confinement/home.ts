// What `workspacePolicy` shows of the machine outside the workspace. It lists what to show, since nobody
// could list all that a home folder has to hide.

import { posix } from 'node:path'
import { userFile, userSettings, type GitSetting } from './git.ts'
import { distinct, isWithin, isWithinAny } from './paths.ts'
import { SETTINGS } from './places.ts'
import type { Findings } from './script.ts'
import { pathsIn, withoutCredentials, type Format } from './settings.ts'

/** Every path is absolute and plain. */
export interface Surroundings {
  /** What `~/` stands for. */
  home: string
  /** Where each of the user's homes really is. */
  homes: string[]
  /** The folders that are hidden apart from what is given back. */
  closed: string[]
  /** The places that are hidden even inside what is given back. */
  secret: string[]
  shown: string[]
  overlay: string[]
  contents: Record<string, string>
  devices: string[]
  /** Where the user's start-up files and settings really are, since links may lead into the workspace. */
  sources: string[]
  /** The user's own files for git, which need not exist. */
  ignoreFile: string
  attributesFile: string
  hooksPath: string
}

/** The homes of system accounts. Hiding one would hide the machine. */
const NO_HOMES = /^\/(usr(\/local)?\/?)?(s?bin|lib|etc|dev|proc|tmp|var|run)?$/

/** Vim would otherwise stop at its exit, to say that it cannot write its history. */
const VIMRC = 'silent! source $VIMRUNTIME/defaults.vim\nset viminfo=\n'

export function surroundings(
  found: Findings,
  root: string,
  hidesSockets: boolean,
  dropsProxy: boolean,
): Surroundings {
  const given = (kind: string): string[] => found(kind).map(([path]) => path)
  const existing = (kind: string): string[] => found(kind).flatMap(([, real]) => real || [])
  const either = (kind: string): string[] => distinct([...given(kind), ...existing(kind)])
  const [home = '/'] = given('home')
  const homes = existing('home').filter((path) => !NO_HOMES.test(path))
  const temporary = existing('temporary').filter((path) => !NO_HOMES.test(path) && !isWithin(path, '/tmp'))
  const closed = distinct([
    ...homes,
    ...temporary,
    ...existing('run'),
    ...(hidesSockets ? existing('varTmp') : []),
  ]).filter((path) => !isWithin(path, root))
  const hiddenHomes = found('home').flatMap(([path, real]) => (closed.includes(real) ? [path, real] : []))
  const credentials = either('credential')
  const tooWide = [...either('home'), ...either('personal'), ...credentials, ...closed, '/tmp']
  const mayShow = (path: string): boolean =>
    !isWithin(path, root) && !isWithinAny(path, credentials) && !tooWide.some((wide) => isWithin(wide, path))
  const isOutOfSight = (path: string): boolean =>
    isWithinAny(path, [...closed, ...hiddenHomes, '/tmp', ...either('scratch')])
  const showable = (kind: string): [string, string][] =>
    found(kind).filter(([path, real]) => real && mayShow(path) && mayShow(real))

  const git = userSettings(found('gitSettings')[0]?.[1] ?? '')
  const [[config = '', pnpm = ''] = []] = found('config')
  const contents = settingsFiles(found, dropsProxy)
  const named = (names: RegExp): string[] =>
    Object.values(contents)
      .flatMap((text) => pathsIn(text, names, home))
      .map((path) => posix.resolve(path))
      .filter(mayShow)
  // A command could have written a setting that is in the workspace.
  const trusted = git.filter(({ origin }) => !isWithin(origin, root))
  const gitPath = (name: string): string[] =>
    [valueOf(trusted, name, home)].filter(posix.isAbsolute).map((path) => posix.resolve(path))
  const chosenStores = named(/^store-?dir$/i)
  const chosenCaches = [...chosenStores, ...named(/^(cache|cache-?(dir|folder)|globalFolder)$/i)]
  const chosenFiles = named(/^(cafile|cainfo|cert|(https)?CaFilePath|ssl_verify)$/i)
  const tools = [...showable('toolchain'), ...showable('path')].filter((paths) => paths.some(isOutOfSight))
  const gitTools = ['core.hookspath', 'init.templatedir', 'commit.template', 'http.sslcainfo'].flatMap(
    gitPath,
  )

  // A folder that is not there can be made up only where the home is hidden.
  const canMakeUp = (path: string): boolean => isWithinAny(path, hiddenHomes) && !isWithin(path, root)
  const isCache = (path: string): boolean =>
    !isWithin(path, root) && ![...homes, ...closed, '/tmp'].some((wide) => isWithin(wide, path))
  // A private `/tmp` is empty and writable already.
  const needsCover = (path: string): boolean => isCache(path) && (canMakeUp(path) || !isWithin(path, '/tmp'))
  const scratch = found('scratch').flatMap(([path, real]) =>
    (real ? [path, real].every(needsCover) : canMakeUp(path)) ? path : [],
  )
  const caches = [...showable('cache').map(([path]) => path), ...chosenCaches.filter(canMakeUp)]
  const absent = found('cache').flatMap(([path, real]) =>
    !real && canMakeUp(path) && !isWithinAny(path, scratch) ? path : [],
  )

  const [[gitFile = '', hasGitFile = ''] = []] = found('gitFile')
  if (hasGitFile || canMakeUp(gitFile)) contents[gitFile] = userFile(git, dropsProxy)
  if (canMakeUp(`${home}/.vimrc`)) contents[`${home}/.vimrc`] = VIMRC
  // pnpm would make a store in the workspace, since it cannot link from the user's, and the user's own pnpm would then refuse the project.
  if (canMakeUp(config) && chosenStores.length === 0) {
    const [rc, yaml] = [`${config}/pnpm/rc`, `${config}/pnpm/config.yaml`]
    contents[rc] = `${contents[rc] ?? ''}store-dir=${pnpm}/store\n`
    contents[yaml] = `${contents[yaml] ?? ''}storeDir: ${JSON.stringify(`${pnpm}/store`)}\n`
  }
  const otherGitFiles = hasGitFile
    ? trusted.map(({ origin }) => origin).filter((path) => path !== gitFile && !isOutOfSight(path))
    : []
  const sockets = given('socket').filter((path) => isWithin(path, root) || !isOutOfSight(path))
  return {
    home,
    homes: existing('home'),
    closed,
    secret: distinct([
      ...given('credential'),
      ...scratch,
      ...given('named'),
      ...otherGitFiles,
      ...sockets,
    ]).filter((path) => !isWithin(root, path) || scratch.includes(path)),
    shown: distinct([
      ...tools.map(([path]) => path),
      ...[...chosenFiles, ...gitTools.filter(mayShow)].filter(isOutOfSight),
      ...caches,
    ]),
    overlay: distinct([...scratch, ...caches, ...absent]),
    contents,
    devices: given('device'),
    sources: given('source').filter((path) => !(path in contents)),
    ignoreFile: gitPath('core.excludesfile')[0] ?? `${config}/git/ignore`,
    attributesFile: gitPath('core.attributesfile')[0] ?? `${config}/git/attributes`,
    hooksPath: valueOf(git, 'core.hookspath', home),
  }
}

function settingsFiles(found: Findings, dropsProxy: boolean): Record<string, string> {
  const files = (Object.keys(SETTINGS) as Format[]).flatMap((format) =>
    found(format).map(([path, text]) => [path, withoutCredentials(text, format, dropsProxy)]),
  )
  return Object.fromEntries(files)
}

/** The last value of a setting that names a path. */
function valueOf(settings: GitSetting[], wanted: string, home: string): string {
  return settings.findLast(({ name }) => name === wanted)?.value?.replace(/^~(?=\/)/, () => home) ?? ''
}
