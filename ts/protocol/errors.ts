import { constants } from 'node:os'
import { getSystemErrorMap, types } from 'node:util'
import type * as api from '../../index.js'
import type { ErrorCode, Failure } from './wire.ts'

export class CommandError extends Error implements api.CommandError {
  declare code: string
  declare path?: string
  declare survivors?: api.ProcessInfo[]
  declare result?: api.RunResult<string | Buffer>

  static {
    // A bundler may rename the class.
    Object.defineProperty(this.prototype, 'name', {
      value: 'CommandError',
      writable: true,
      configurable: true,
    })
  }
}

export function codedError(code: ErrorCode, message: string, options?: ErrorOptions): CommandError {
  return Object.assign(new CommandError(message, options), { code })
}

/** The error for one of the engine's failures, with `errno` and `path` as Node would set them. */
export function fromFailure({ code, message, path }: Failure): CommandError {
  const errno = errnoOf(code)
  return Object.assign(codedError(code, message), errno !== undefined && { errno }, path !== null && { path })
}

/** The negative number by which libuv knows an errno's name. */
export function errnoOf(code: string): number | undefined {
  // On Windows, libuv has numbers of its own.
  for (const [errno, [name]] of getSystemErrorMap()) if (name === code) return errno
  return Object.hasOwn(constants.errno, code)
    ? -constants.errno[code as keyof typeof constants.errno]
    : undefined
}

/** Whether `error` says that KILL did not end a tree. */
export function isSurvivors(error: unknown): boolean {
  return (error as CommandError | undefined)?.code === 'SURVIVORS'
}

export function messageOf(error: unknown): string {
  return error instanceof Error || types.isNativeError(error) ? error.message : String(error)
}

/** What Node's own functions fail with when their signal is aborted. */
export class AbortError extends Error {
  readonly code = 'ABORT_ERR'
  override readonly name = 'AbortError'

  constructor(cause: unknown) {
    super('The operation was aborted', { cause })
  }
}
