import type { CommandSpec } from './spec.js'

export interface ShellOptions {
  /** `'posix'`, the default, gives bash or the nearest thing to it. `'user'` gives the user's own shell, if it is of a known kind. */
  prefer?: 'posix' | 'user' | undefined
}

export interface Shell {
  readonly path: string
  readonly kind: 'bash' | 'zsh' | 'sh' | 'powershell' | 'cmd'
  /** The part of a spec that runs `script`. With `login`, the shell reads the user's profile first. */
  command(
    script: string,
    options?: { login?: boolean | undefined },
  ): Pick<CommandSpec, 'argv' | 'windowsVerbatimArguments'>
}
