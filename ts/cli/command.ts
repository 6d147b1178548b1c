/** One of the things that the `spawnkeep` command does. */
export interface Command {
  /** What follows its name, for the help. */
  usage: string
  summary: string
  /** Resolves with the exit code. */
  run(args: string[]): Promise<number>
}

/** A mistake in the arguments. It is printed with the help, and gives the exit code 2. */
export class UsageError extends Error {}
