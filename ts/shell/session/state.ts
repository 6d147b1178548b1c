// What a session remembers, and how a call changes it.
//
// The state lives in the host's memory and nowhere else. It holds only what the calls have changed, so
// each shell gets its environment as any command does, and the changes are laid over that.

/** Bytes, as a string with one character for each. A shell's names and values need not be UTF-8. */
export type Bytes = string

export const toBytes = (text: string): Bytes => Buffer.from(text).toString('latin1')
export const toText = (bytes: Bytes): string => Buffer.from(bytes, 'latin1').toString()

/** By name, each in the form in which its dialect restores it. */
export type Variables = ReadonlyMap<string, Bytes>

export interface State {
  /** It is not known until the first shell has reported. */
  readonly cwd: Bytes | undefined
  /** `undefined` stands for a variable that has been unset. */
  readonly variables: ReadonlyMap<string, Bytes | undefined>
  /** The code that defines each function. */
  readonly functions: readonly Bytes[]
  /** The statements that restore the rest, such as aliases and options. */
  readonly settings: readonly Bytes[]
}

export const EMPTY_STATE: State = { cwd: undefined, variables: new Map(), functions: [], settings: [] }

/** A shell, at one moment. */
export interface Snapshot {
  cwd: Bytes
  variables: Variables
}

/** What a shell has said. Each part is there only if it came whole. */
export interface Report {
  /** With the state restored, and the script about to run. */
  before?: Snapshot
  after?: Snapshot & Pick<State, 'functions' | 'settings'>
}

/**
 * Makes a script's changes to `state`. The script began from `origin`, which is the same state unless another
 * script has ended meanwhile. What it left alone, such as its call's `env`, is not taken in.
 */
export function afterCall(state: State, { before, after }: Required<Report>, origin = state): State {
  const variables = new Map(state.variables)
  for (const [name, value] of after.variables)
    if (before.variables.get(name) !== value) variables.set(name, value)
  for (const name of before.variables.keys()) if (!after.variables.has(name)) variables.set(name, undefined)
  return {
    cwd: after.cwd === before.cwd ? state.cwd : after.cwd,
    variables,
    functions: withChanges(state.functions, origin.functions, after.functions),
    settings: withChanges(state.settings, origin.settings, after.settings),
  }
}

/** `list`, changed as `old` was to become `next`. What is added comes last, so that it wins. */
function withChanges(
  list: readonly Bytes[],
  old: readonly Bytes[],
  next: readonly Bytes[],
): readonly Bytes[] {
  if (list === old) return next
  return [...missingFrom(missingFrom(next, old), list), ...missingFrom(old, next)]
}

/** The entries of `list` that `other` lacks. */
export function missingFrom(other: readonly string[], list: readonly string[]): string[] {
  const known = new Set(other)
  return list.filter((entry) => !known.has(entry))
}

export function without(state: State, isDropped: (name: string) => boolean): State {
  return { ...state, variables: new Map([...state.variables].filter(([name]) => !isDropped(name))) }
}

/** A directory, and then each of its ancestors. */
export function withAncestors(directory: Bytes): Bytes[] {
  const isWindowsPath = !directory.startsWith('/')
  const ends = [...directory.matchAll(isWindowsPath ? /[\\/]/g : /\//g)].map(({ index }) => index)
  // A root keeps its separator.
  return [
    directory,
    ...ends.map((end, depth) => directory.slice(0, depth === 0 ? end + 1 : end)).toReversed(),
  ]
}
