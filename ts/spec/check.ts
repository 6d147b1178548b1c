// Checks for values from callers. Each takes the field's name, for the error, and returns the value.

import { constants } from 'node:os'
import { fileURLToPath } from 'node:url'
import { inspect, types } from 'node:util'

export type Check<T> = (value: unknown, name: string) => T

/** The longest delay that Node's timers take, about 24 days. */
export const MAX_MS = 2 ** 31 - 1

export function invalid(message: string): TypeError {
  return Object.assign(new TypeError(message), { code: 'ERR_INVALID_ARG_VALUE' })
}

export function wrongType(value: unknown, name: string, expected: string): TypeError {
  // The value itself is left out: it may be a secret, or megabytes long.
  return Object.assign(new TypeError(`${name} must be ${expected}, not ${kindOf(value)}`), {
    code: 'ERR_INVALID_ARG_TYPE',
  })
}

function kindOf(value: unknown): string {
  if (isPromise(value)) return 'a Promise (is an `await` missing?)'
  if (value === null || Array.isArray(value)) return value ? 'an array' : 'null'
  return (typeof value === 'object' && classOf(value)) || typeof value
}

/** The name of an object's built-in class, such as `RegExp`, if it has one. */
function classOf(value: object): string | undefined {
  const tag = Object.prototype.toString.call(value)
  return tag === '[object Object]' || tag === '[object Module]' ? undefined : tag.slice(8, -1)
}

/** By shape, as `await` judges it. */
function isPromise(value: unknown): boolean {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function'
}

export function outOfRange(value: number, name: string, expected: string): RangeError {
  return Object.assign(new RangeError(`${name} must be ${expected}, not ${value}`), {
    code: 'ERR_OUT_OF_RANGE',
  })
}

export function optional<T>(check: Check<T>, value: unknown, name: string): T | undefined {
  return value === undefined ? undefined : check(value, name)
}

export function record(value: unknown, name: string): Record<string, unknown> {
  // A Promise, a Map, a Date or an Error has no keys, and would pass for an empty object.
  if (
    typeof value !== 'object' ||
    value === null ||
    classOf(value) ||
    Symbol.iterator in value ||
    isPromise(value)
  )
    throw wrongType(value, name, 'a plain object')
  return value as Record<string, unknown>
}

/** An object that has no key but these. */
export function fields<const Key extends string>(
  value: unknown,
  name: string,
  keys: readonly Key[],
): Partial<Record<Key, unknown>> {
  for (const key of Object.keys(record(value, name))) {
    if (!keys.includes(key as Key))
      throw invalid(`${name} has an unknown key '${key}'; it takes ${keys.join(', ')}`)
  }
  return value as Partial<Record<Key, unknown>>
}

/** A string that can be handed to the kernel. */
export function text(value: unknown, name: string): string {
  if (typeof value !== 'string') throw wrongType(value, name, 'a string')
  if (value.includes('\0')) throw invalid(`${name} must not hold a NUL byte`)
  return value
}

export function word(value: unknown, name: string): string {
  if (text(value, name) === '') throw invalid(`${name} must not be empty`)
  return value as string
}

/** A path, or a `file:` URL. */
export function path(value: unknown, name: string): string {
  if (!(value instanceof URL)) return word(value, name)
  if (value.protocol !== 'file:') throw invalid(`${name} must be a file: URL, not ${value.protocol}`)
  return word(fileURLToPath(value), name)
}

export function texts(value: unknown, name: string): string[] {
  if (!Array.isArray(value)) throw wrongType(value, name, 'an array of strings')
  const copy: unknown[] = [...value]
  const bad = copy.findIndex((item) => typeof item !== 'string' || item.includes('\0'))
  if (bad !== -1) text(copy[bad], `${name}[${bad}]`)
  return copy as string[]
}

export function flag(value: unknown, name: string): boolean {
  if (typeof value !== 'boolean') throw wrongType(value, name, 'a boolean')
  return value
}

export function integer(min: number, max: number = Number.MAX_SAFE_INTEGER): Check<number> {
  return (value, name) => {
    if (typeof value !== 'number') throw wrongType(value, name, 'a number')
    if (Number.isInteger(value) && value >= min && value <= max) return value
    throw outOfRange(value, name, `an integer from ${min} to ${max}`)
  }
}

/** Milliseconds, rounded up. */
export function delay(value: unknown, name: string): number {
  if (typeof value !== 'number') throw wrongType(value, name, 'a number')
  if (value >= 0 && value <= MAX_MS) return Math.ceil(value)
  throw outOfRange(value, name, `from 0 to ${MAX_MS} ms`)
}

/** Zero is refused, as some libraries take it for "never" and others for "now". */
export function deadline(value: unknown, name: string): number {
  if (value === 0) throw outOfRange(value, name, 'above 0 (leave it out for none)')
  return delay(value, name)
}

export function oneOf<const T extends string>(...choices: T[]): Check<T> {
  return (value, name) => {
    if (choices.includes(value as T)) return value as T
    const actual = inspect(value, { depth: -1, maxStringLength: 40 })
    throw invalid(
      `${name} must be one of ${choices.map((choice) => `'${choice}'`).join(', ')}, not ${actual}`,
    )
  }
}

export function bytes(value: unknown, name: string): Uint8Array {
  if (typeof value === 'string') return Buffer.from(value)
  if (types.isUint8Array(value)) return value
  throw wrongType(value, name, 'a string or a Uint8Array')
}

export function pattern(value: unknown, name: string): string | RegExp {
  if (types.isRegExp(value) || (typeof value === 'string' && value !== '')) return value
  throw invalid(`${name} must be a RegExp, or a string that is not empty`)
}

/** Refuses options after a spec, which would otherwise be ignored. `Array#map` passes a number there. */
export function nothingAfterSpec(value: unknown): void {
  if (value !== undefined && typeof value !== 'number')
    throw wrongType(value, 'the argument after the spec', 'left out, since all options belong in the spec')
}

export function abortSignal(value: unknown, name: string): AbortSignal {
  // By shape, since a test environment such as jsdom has a class of its own.
  if (
    typeof (value as AbortSignal | null)?.addEventListener === 'function' &&
    'aborted' in (value as object)
  ) {
    return value as AbortSignal
  }
  throw wrongType(value, name, 'an AbortSignal')
}

/** The usual name of a signal's number: `SIGABRT` rather than `SIGIOT`. */
export function nameOfSignal(number: number): string | undefined {
  return Object.entries(constants.signals).find((entry) => entry[1] === number)?.[0]
}

export function signalName(value: unknown, name: string): string {
  const usual = nameOfSignal(constants.signals[text(value, name) as NodeJS.Signals])
  if (usual === undefined)
    throw invalid(`${name} must be a signal's name, such as 'SIGTERM', not ${inspect(value)}`)
  return usual
}
