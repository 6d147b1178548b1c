import type { CommandSpec } from './spec.js'

/** What `resolveShell` takes. */
export interface ShellOptions {
  /** `'posix'`, the default, gives bash or the nearest thing to it. `'user'` gives the user's own shell, if it is of a known kind. */
  prefer?: 'posix' | 'user' | undefined
}

/** A shell on a runtime's machine. */
export interface Shell {
  /** Its executable, as an absolute path. */
  readonly path: string
  /** The language that its scripts are written in. */
  readonly kind: 'bash' | 'zsh' | 'sh' | 'powershell' | 'cmd'
  /**
   * The part of a spec that runs `script`.
   *
   * @throws A `TypeError` or `RangeError` for a bad script or option.
   * @example
   * await run({ ...shell.command('ls | wc -l'), timeoutMs: 10_000 })
   */
  command(
    script: string,
    options?: {
      /** Has the shell read the user's profile first. Default: `false`. */
      login?: boolean | undefined
    },
  ): Pick<CommandSpec, 'argv' | 'windowsVerbatimArguments'>
}
