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
export * from './types/output.js'
export * from './types/readiness.js'
export * from './types/run.js'
export * from './types/runtime.js'
export * from './types/shell.js'
export * from './types/shell-session.js'
export * from './types/spec.js'
export * from './types/terminal.js'

/** Given a spec, starts a command and returns its handle. Given a string first, it is Node's `spawn`. */
export declare const spawn: typeof spawnChild & Runtime['spawn']
/** Runs a command to its end, and resolves with its capped output whatever the exit. */
export declare const run: Runtime['run']
/** Starts a command on a new pseudo-terminal. */
export declare const spawnTerminal: Runtime['spawnTerminal']
/** Finds a bare name in `PATH`, or checks an absolute path. */
export declare const resolveExecutable: Runtime['resolveExecutable']
/** Finds a shell, which turns a script into the `argv` that runs it. */
export declare const resolveShell: Runtime['resolveShell']
/**
 * Makes a shell that remembers its directory, variables and functions, and in which each call is a tree of its own.
 *
 * @example
 * await using session = await createShellSession({ cwd: project })
 * await session.run('source .venv/bin/activate')
 * await session.run('pytest', { timeoutMs: 60_000 })
 * @throws What `run` throws if the shell cannot start. With `profile`, `ETIMEDOUT` if a start-up file hangs,
 * and `COMMAND_FAILED` if one leaves the shell.
 */
export declare const createShellSession: Runtime['createShellSession']
/** Reports the platform, and the containment in force. */
export declare const capabilities: Runtime['capabilities']
/** Rules for `confine` under which ordinary tools work in one folder, and can harm little else. */
export declare const workspacePolicy: Runtime['workspacePolicy']
/** Makes a confinement whose commands share one private network and one `/tmp`. */
export declare const createConfinement: Runtime['createConfinement']

/** Makes a group of commands that ends together, on this machine or behind a transport. */
export declare function createRuntime(options?: RuntimeOptions): Runtime

/** Decodes lines of canonical base64, ended by a completion line. Faults throw `BAD_FRAME`. */
export declare class FrameDecoder {
  constructor(options?: {
    /** The line that ends the stream. Default: `'!spawnkeep-complete!'`. */
    completion?: string | undefined
    /** The most that one frame holds, after decoding. Default: 16 MiB. */
    maxFrameBytes?: number | undefined
  })
  /** Takes a chunk that may be split anywhere, and returns the bytes of the frames it completes. */
  push(chunk: string | Uint8Array): Buffer
  /** Throws if the stream ends inside a frame or, unless `requireComplete` is false, too early. */
  finish(options?: { requireComplete?: boolean | undefined }): void
}

/** Turns off pagers, editors, colours, buffering and prompts. Spread it into `env`. */
export declare const nonInteractiveEnv: Readonly<Record<string, string>> & {
  /** It is removed, since some programs take any value to mean that they are on a terminal. */
  readonly FORCE_COLOR: undefined
}

/** Drops escape sequences, and resolves redraws, within a line and across lines. */
export declare function plainText(text: string | Uint8Array): string
