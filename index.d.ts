/// <reference types="node" />
/// <reference lib="esnext.disposable" />

import type { spawn as spawnChild } from './types/child-process.js'
import type { Runtime, RuntimeOptions } from './types/runtime.js'

export * from './types/child-process.js'
export * from './types/confine.js'
export * from './types/errors.js'
export * from './types/handle.js'
export * from './types/jobs.js'
export * from './types/limits.js'
export * from './types/named.js'
export * from './types/output.js'
export * from './types/readiness.js'
export * from './types/run.js'
export * from './types/runtime.js'
export * from './types/files.js'
export * from './types/shell.js'
export * from './types/shell-session.js'
export * from './types/spec.js'
export * from './types/terminal.js'

/**
 * Starts a command, and returns its handle at once. A failed start rejects `started` and `done`. Given a string first,
 * it is Node's `spawn`.
 *
 * @throws A `TypeError` or `RangeError` for a bad spec.
 * @example
 * await using server = spawn({ argv: ['npm', 'run', 'dev'], stdio: { stdout: { maxBytes: 65_536 }, stderr: 'stdout' } })
 * await server.waitFor({ port: true })
 */
export declare const spawn: typeof spawnChild & Runtime['spawn']
/**
 * Runs a command to its end, and resolves with its capped output whatever the exit. By default nothing is left behind.
 *
 * @throws The errno if the start fails, such as `ENOENT`. `UNSUPPORTED` if a restriction cannot be enforced.
 * `COMMAND_FAILED` with `check`, and `OUTPUT_LIMIT` with `overflow: 'fail'`. A `TypeError` or `RangeError` for a bad
 * spec.
 * @example
 * const { stdout, exitCode } = await run({ argv: ['git', 'status'], timeoutMs: 10_000 })
 */
export declare const run: Runtime['run']
/**
 * Starts a command on a new pseudo-terminal.
 *
 * @throws The errno if the start fails, such as `ENOENT`. `UNSUPPORTED` if a restriction cannot be enforced. A
 * `TypeError` or `RangeError` for a bad spec.
 * @example
 * await using python = await spawnTerminal({ argv: ['python3'], screen: true })
 * await python.write('6 * 7\r')
 */
export declare const spawnTerminal: Runtime['spawnTerminal']
/**
 * Finds a bare name in `PATH`, or checks an absolute path. `env` may give another `PATH`.
 *
 * @throws `ENOENT` if there is no such program. A `TypeError` for a relative path.
 * @example
 * const git = await resolveExecutable('git')
 */
export declare const resolveExecutable: Runtime['resolveExecutable']
/**
 * Finds a shell, which turns a script into the `argv` that runs it.
 *
 * @throws `ENOENT` if there is none.
 * @example
 * const bash = await resolveShell()
 * await run(bash.command('ls | wc -l'))
 */
export declare const resolveShell: Runtime['resolveShell']
/**
 * Makes a shell that remembers its directory, variables and functions, and in which each call is a tree of its own.
 *
 * @example
 * await using session = await createShellSession({ cwd: root })
 * await session.run('source .venv/bin/activate')
 * await session.run('pytest', { timeoutMs: 60_000 })
 * @throws What `run` throws if the shell cannot start. With `profile`, `ETIMEDOUT` if a start-up file hangs,
 * and `COMMAND_FAILED` if one leaves the shell. `DISPOSED` if the runtime is disposed of meanwhile.
 */
export declare const createShellSession: Runtime['createShellSession']
/**
 * Reads and writes files under the rules of a confinement, or as another user.
 *
 * @throws What `run` throws if a command cannot start with these options.
 * @example
 * await using files = await createFiles({ cwd: root, confine: await workspacePolicy(root) })
 * await files.writeFile('notes.txt', await files.readFile('README.md'))
 */
export declare const createFiles: Runtime['createFiles']
/**
 * Finds the tree that any process of this user has started with this `name`, or gives `undefined`.
 *
 * @throws `UNSUPPORTED` if a later release has named it, `KEEPER_LOST` if its record is damaged, and `EACCES` if
 * the folder of the records is not this user's alone.
 * @example
 * const server = await attach('web')
 * server?.terminate()
 * await server?.waitForExit()
 */
export declare const attach: Runtime['attach']
/**
 * Lists this user's named trees that are alive or have ended within a day, oldest first.
 *
 * @throws `EACCES` if the folder of the records is not this user's alone.
 * @example
 * const running = (await listNamed()).filter(({ alive }) => alive)
 */
export declare const listNamed: Runtime['listNamed']
/**
 * Reports the platform, and the containment in force.
 *
 * @throws `UNSUPPORTED` if the addon cannot run here. `TRANSPORT_LOST` if a far side cannot be reached.
 * @example
 * const { containment, canConfine } = await capabilities()
 */
export declare const capabilities: Runtime['capabilities']
/**
 * Rules for `confine` under which ordinary tools work in one folder, and can harm little else.
 *
 * @throws `UNSUPPORTED` where the rules cannot be enforced, and `ENOENT` if `root` does not exist.
 * @example
 * await run({ argv: ['npm', 'test'], cwd: root, confine: await workspacePolicy(root) })
 */
export declare const workspacePolicy: Runtime['workspacePolicy']
/**
 * Makes a confinement whose commands share one private network and one `/tmp`.
 *
 * @throws `UNSUPPORTED` where a key cannot be enforced, and `ENOENT` for a missing `readOnly` path.
 * @example
 * await using confine = await createConfinement({ network: {}, tmp: 'private' })
 * await run({ argv: ['touch', '/tmp/shared'], confine })
 */
export declare const createConfinement: Runtime['createConfinement']

/**
 * Makes a group of commands that ends together, on this machine or behind a transport.
 *
 * @throws A `TypeError` or `RangeError` for a bad option.
 * @example
 * await using group = createRuntime({ defaults: { timeoutMs: 60_000 } })
 * await group.run({ argv: ['make'] })
 */
export declare function createRuntime(options?: RuntimeOptions): Runtime

/** Decodes lines of canonical base64, ended by a completion line. Faults throw `BAD_FRAME`. */
export declare class FrameDecoder {
  /**
   * Makes a decoder for one stream.
   *
   * @throws A `TypeError` or `RangeError` for a bad option.
   * @example
   * const decoder = new FrameDecoder({ maxFrameBytes: 65_536 })
   */
  constructor(options?: {
    /** The line that ends the stream. Default: `'!spawnkeep-complete!'`. */
    completion?: string | undefined
    /** The most that one frame holds, after decoding. Default: 16 MiB. */
    maxFrameBytes?: number | undefined
  })
  /**
   * Takes a chunk that may be split anywhere, and returns the bytes of the frames that it completes.
   *
   * @throws `BAD_FRAME` for a line that is not canonical base64, is too long, or follows the completion line.
   * @example
   * const bytes = new FrameDecoder().push('aGk=\n')
   */
  push(chunk: string | Uint8Array): Buffer
  /**
   * Checks that the stream has ended in good order.
   *
   * @throws `BAD_FRAME` if it ends inside a frame, or too early.
   * @example
   * new FrameDecoder().finish({ requireComplete: false })
   */
  finish(options?: {
    /** Whether the completion line must have come. Default: `true`. */
    requireComplete?: boolean | undefined
  }): void
}

/**
 * Turns off pagers, editors, colours, buffering and prompts.
 *
 * @example
 * await run({ argv: ['git', 'log'], env: { ...nonInteractiveEnv, LANG: 'C' } })
 */
export declare const nonInteractiveEnv: Readonly<Record<string, string>> & {
  /** It is removed, since some programs take any value to mean that they are on a terminal. */
  readonly FORCE_COLOR: undefined
  /** It is removed, since a host inside an editor has it, and every Electron program would then run as Node. */
  readonly ELECTRON_RUN_AS_NODE: undefined
}

/**
 * Drops escape sequences, and resolves redraws, within a line and across lines. Bytes are read as UTF-8.
 *
 * @throws A `RangeError` if the result would be too long for a string.
 * @example
 * plainText('10%\r\u001B[32mdone\u001B[0m') // 'done'
 */
export declare function plainText(text: string | Uint8Array): string
