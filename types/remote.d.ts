import type { Transport } from './runtime.js'
import type { Env } from './spec.js'

export type { Transport }

export interface TransportOptions {
  /** How long either side waits for a message before it treats the connection as lost. Default: 30,000. */
  leaseMs?: number | undefined
}

export interface CommandTransportOptions extends TransportOptions {
  /** Laid over the host's environment, for the local command that carries the link. */
  env?: Env | undefined
}

/** Any local command whose stdin and stdout reach a POSIX `sh` on the far side. */
export declare function viaCommand(argv: readonly string[], options?: CommandTransportOptions): Transport

export interface ClientOptions extends CommandTransportOptions {
  /** The client's executable, if it is not the usual name in `PATH`. */
  command?: string | undefined
  /** More options for the client. */
  args?: readonly string[] | undefined
}

export interface SshOptions extends ClientOptions {
  port?: number | undefined
  /** A private key's file. */
  identity?: string | undefined
  user?: string | undefined
  /** `-o` settings, such as `{ StrictHostKeyChecking: 'accept-new' }`. */
  options?: Readonly<Record<string, string>> | undefined
}

/** Connects with OpenSSH, which never prompts. */
export declare function ssh(host: string, options?: SshOptions): Transport

export interface DockerOptions extends ClientOptions {
  user?: string | undefined
  context?: string | undefined
}

/** Connects with `docker exec`. */
export declare function docker(container: string, options?: DockerOptions): Transport

export interface KubectlOptions extends ClientOptions {
  namespace?: string | undefined
  container?: string | undefined
  context?: string | undefined
}

/** Connects with `kubectl exec`. */
export declare function kubectl(pod: string, options?: KubectlOptions): Transport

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
  readonly commands: {
    run(
      command: string,
      options: E2bStreamOptions & { background: true; stdin: boolean; user?: string },
    ): Promise<E2bCommand>
    connect(pid: number, options: E2bStreamOptions): Promise<E2bCommand>
    sendStdin(pid: number, data: Uint8Array, options: { requestTimeoutMs: number }): Promise<void>
    closeStdin(pid: number, options: { requestTimeoutMs: number }): Promise<void>
  }
  readonly files: {
    write(path: string, data: ArrayBuffer, options: { user?: string; signal?: AbortSignal }): Promise<unknown>
  }
  getInfo(options: { requestTimeoutMs: number }): Promise<unknown>
  isRunning?(options: { requestTimeoutMs: number }): Promise<boolean>
}

/** Connects to a sandbox of the `e2b` SDK, version 2.52 or later. */
export declare function e2b(sandbox: E2bSandbox, options?: E2bOptions): Transport
