import type { Collect, CommandSpec, Outcome, Runtime } from './seam.js'

/** Makes a table of background jobs. */
export declare function createJobs(options?: JobsOptions): Jobs

export interface JobsOptions {
  /** Where the jobs run. Default: this machine. */
  runtime?: Runtime | undefined
  /** The most running jobs for each owner. Default: 16. */
  maxJobs?: number | undefined
  /** The most output in one poll, both streams together. Default: 6000. */
  maxPollBytes?: number | undefined
}

export interface JobSpec extends CommandSpec {
  /** Opens a pipe for `write`. */
  stdin?: boolean | undefined
  /** Runs on a pseudo-terminal, which `write` types into. All output is then in `stdout`. */
  terminal?: boolean | undefined
  spill?: Collect['spill']
}

export interface JobWait {
  /** How long to wait for the job's end, or for `until`. Default: 0. */
  waitMs?: number | undefined
  /** Ends the wait once the new output has this in it. */
  until?: string | RegExp | undefined
  /** Ends the wait. The poll resolves as usual, and the job runs on. */
  signal?: AbortSignal | undefined
}

export interface JobPoll extends Outcome {
  status: 'running' | 'exited' | 'failed' | 'stopped'
  /** New since the last poll. Over the cap: the head, a marker and the tail. */
  stdout: string
  stderr: string
  truncated: boolean
  matched: boolean
  timedOut: boolean
  spillPaths: { stdout?: string; stderr?: string }
  /** Why it failed, in at most 512 bytes. */
  error?: string
}

/** A job runs while any of its tree lives. Its final result is handed out once. */
export interface Jobs extends AsyncDisposable {
  /** Returns the job's id. Throws `JOB_LIMIT` if the owner has too many. */
  start(owner: string, spec: JobSpec): string
  poll(owner: string, id: string, wait?: JobWait): Promise<JobPoll>
  /** With `end`, closes a piped stdin after `data`. */
  write(
    owner: string,
    id: string,
    data: string | Uint8Array,
    options?: { end?: boolean | undefined },
  ): Promise<void>
  /** Resolves with the proof, and the final result. */
  stop(owner: string, id: string): Promise<JobPoll>
  list(owner: string): { id: string; argv: string[]; tag?: string; status: JobPoll['status'] }[]
  /** Stops and forgets one owner's jobs, or everyone's. Resolves with the proof. */
  shutdown(owner?: string): Promise<void>
}
