import type { Transport } from './runtime.js'
import type { Env } from './spec.js'

export type { Transport }

/** What every transport takes. */
export interface TransportOptions {
  /** How long either side waits for a message before it treats the connection as lost. Default: 30,000. */
  leaseMs?: number | undefined
}

/** What the transports take that run a local command. */
export interface CommandTransportOptions extends TransportOptions {
  /** Laid over the host's environment, for the local command that carries the link. */
  env?: Env | undefined
}

/**
 * Connects through any local command whose stdin and stdout reach a POSIX `sh` on the far side.
 *
 * @throws A `TypeError` or `RangeError` for a bad argument. A link that fails rejects its commands with
 * `TRANSPORT_LOST`.
 * @example
 * createRuntime({ transport: viaCommand(['podman', 'exec', '-i', 'box', 'sh']) })
 */
export declare function viaCommand(argv: readonly string[], options?: CommandTransportOptions): Transport

/** What `ssh`, `docker` and `kubectl` all take. */
export interface ClientOptions extends CommandTransportOptions {
  /** The client's executable. Default: its usual name, found in `PATH`. */
  command?: string | undefined
  /** More options for the client. Default: none. */
  args?: readonly string[] | undefined
}

/** What `ssh` takes. Whatever is left out comes from OpenSSH's own configuration. */
export interface SshOptions extends ClientOptions {
  /** The server's port. Default: OpenSSH's. */
  port?: number | undefined
  /** A private key's file. Default: OpenSSH's keys and agent. */
  identity?: string | undefined
  /** The account on the far side. Default: OpenSSH's. */
  user?: string | undefined
  /** `-o` settings, such as `{ StrictHostKeyChecking: 'accept-new' }`. */
  options?: Readonly<Record<string, string>> | undefined
}

/**
 * Connects with OpenSSH, which never prompts.
 *
 * @throws A `TypeError` or `RangeError` for a bad argument. A link that fails rejects its commands with
 * `TRANSPORT_LOST`.
 * @example
 * createRuntime({ transport: ssh('build.example.com', { user: 'ci' }) })
 */
export declare function ssh(host: string, options?: SshOptions): Transport

/** What `docker` takes. */
export interface DockerOptions extends ClientOptions {
  /** The account in the container. Default: the container's. */
  user?: string | undefined
  /** The client's context. Default: the current one. */
  context?: string | undefined
}

/**
 * Connects with `docker exec`.
 *
 * @throws A `TypeError` or `RangeError` for a bad argument. A link that fails rejects its commands with
 * `TRANSPORT_LOST`.
 * @example
 * createRuntime({ transport: docker('sandbox', { user: 'node' }) })
 */
export declare function docker(container: string, options?: DockerOptions): Transport

/** What `kubectl` takes. */
export interface KubectlOptions extends ClientOptions {
  /** The pod's namespace. Default: that of the context. */
  namespace?: string | undefined
  /** One of the pod's containers. Default: the pod's default one. */
  container?: string | undefined
  /** The client's context. Default: the current one. */
  context?: string | undefined
}

/**
 * Connects with `kubectl exec`.
 *
 * @throws A `TypeError` or `RangeError` for a bad argument. A link that fails rejects its commands with
 * `TRANSPORT_LOST`.
 * @example
 * createRuntime({ transport: kubectl('worker-0', { namespace: 'ci' }) })
 */
export declare function kubectl(pod: string, options?: KubectlOptions): Transport

/** What `e2b` takes. */
export interface E2bOptions extends TransportOptions {
  /** The sandbox user that commands run as. Default: the template's. */
  user?: string | undefined
}

interface E2bStreamOptions {
  timeoutMs: number
  retainOutput?: boolean
  signal?: AbortSignal
  onStdout(text: string): void
  onStderr(text: string): void
}

interface E2bCommand {
  readonly pid: number
  readonly stdout?: string | undefined
  wait(): Promise<unknown>
  disconnect(): Promise<void>
}

/** The part of the `e2b` SDK's `Sandbox` that is used, so that these types do not need the SDK. */
export interface E2bSandbox {
  /** The SDK's way to run commands, which carries the link. */
  readonly commands: {
    run(
      command: string,
      options: E2bStreamOptions & { background: true; stdin: boolean; user?: string },
    ): Promise<E2bCommand>
    connect(pid: number, options: E2bStreamOptions): Promise<E2bCommand>
    sendStdin(pid: number, data: Uint8Array, options: { requestTimeoutMs: number }): Promise<void>
    closeStdin(pid: number, options: { requestTimeoutMs: number }): Promise<void>
  }
  /** The SDK's way to write files, by which spawnkeep's executable is uploaded. */
  readonly files: {
    write(path: string, data: ArrayBuffer, options: { user?: string; signal?: AbortSignal }): Promise<unknown>
  }
  /** Tells whether the sandbox is running, paused or gone. */
  getInfo(options: { requestTimeoutMs: number }): Promise<unknown>
  /** Tells whether the sandbox answers. */
  isRunning?(options: { requestTimeoutMs: number }): Promise<boolean>
}

/**
 * Connects to a sandbox of the `e2b` SDK, version 2.52 or later.
 *
 * @throws A `TypeError` or `RangeError` for a bad argument. A link that fails rejects its commands with
 * `TRANSPORT_LOST`.
 * @example
 * createRuntime({ transport: e2b(sandbox) })
 */
export declare function e2b(sandbox: E2bSandbox, options?: E2bOptions): Transport
