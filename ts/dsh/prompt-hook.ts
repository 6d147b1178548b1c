// Has bash or zsh say when it is at its own prompt.
//
// From outside, that looks the same as an open here-document, a `read`, or an editor that has replaced
// the shell: one process, which waits for input.

import { posix } from 'node:path'
import type { TerminalActivity } from '../../types/dsh.mjs'
import type { Reader } from '../command/reader.ts'
import type { Starter } from '../handle/handle.ts'
import { CODE_FD, REPORT_FD, withSidePipes } from '../handle/side-pipes.ts'

// Each report ends with a full stop. A trap is listed before `prompt`, since its shell may wait for a signal.
// PS0, which is shown before each command runs, came with bash 4.4.
const BASH_HOOK = `
__spawnkeep_prompt() {
  local status=$?
  { builtin trap -p; builtin printf prompt.; } 2>/dev/null >&${REPORT_FD}
  return $status
}
if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)) && builtin shopt -q promptvars; then
  PS0+='$(builtin printf busy. 2>/dev/null >&${REPORT_FD})'
  PS2+='$(builtin printf busy. 2>/dev/null >&${REPORT_FD})'
  if [[ \${PROMPT_COMMAND[1]+set} ]]; then PROMPT_COMMAND+=(__spawnkeep_prompt)
  else PROMPT_COMMAND+=$'\\n__spawnkeep_prompt'; fi
fi`

/** For a bash that reads no start-up file. Its first prompt runs this. */
const BASH_FIRST_PROMPT = `builtin unset PROMPT_COMMAND; . /dev/fd/${CODE_FD}; [[ ! $PROMPT_COMMAND ]] || __spawnkeep_prompt`

/** The hooks go in at the first prompt, after the user's files, which might replace them. */
const ZSH_HOOK = `
command rm -r -- "$ZDOTDIR"
if (( \${+SPAWNKEEP_ZDOTDIR} )); then ZDOTDIR=$SPAWNKEEP_ZDOTDIR; else unset ZDOTDIR; fi
unset SPAWNKEEP_ZDOTDIR
__spawnkeep_busy() { builtin print -n busy. 2>/dev/null >&${REPORT_FD} }
__spawnkeep_prompt() {
  if [[ $CONTEXT != start || -n $BUFFER ]]; then __spawnkeep_busy
  else { builtin trap; builtin zle -F; builtin print -n prompt. } 2>/dev/null >&${REPORT_FD}; fi
}
__spawnkeep_install() {
  precmd_functions=(\${precmd_functions:#__spawnkeep_install})
  autoload -Uz add-zle-hook-widget
  add-zle-hook-widget line-init __spawnkeep_prompt
  add-zle-hook-widget line-finish __spawnkeep_busy
}
[[ ! -r \${ZDOTDIR:-$HOME}/.zshenv ]] || source "\${ZDOTDIR:-$HOME}/.zshenv"
precmd_functions+=(__spawnkeep_install)`

/** zsh takes a start-up file only from a directory. If none can be made, it starts without the hook. */
const ZSH_LAUNCHER = `
if directory=$(mktemp -d 2>/dev/null) && cat /dev/fd/${CODE_FD} >"$directory/.zshenv"; then
  [ -z "\${ZDOTDIR+set}" ] || export SPAWNKEEP_ZDOTDIR="$ZDOTDIR"
  export ZDOTDIR="$directory"
fi
exec "$@"`

interface Launch {
  argv: readonly string[]
  code: string
  env?: string
}

function launchOf([program = '', ...flags]: readonly string[]): Launch | undefined {
  switch ([posix.basename(program), ...flags].join(' ')) {
    case 'bash -i':
      return {
        argv: [program, '--rcfile', `/dev/fd/${CODE_FD}`, '-i'],
        code: `[[ ! -r ~/.bashrc ]] || . ~/.bashrc${BASH_HOOK}`,
      }
    case 'bash --norc -i':
    case 'bash --noprofile --norc -i':
      return { argv: [program, ...flags], code: BASH_HOOK, env: `PROMPT_COMMAND=${BASH_FIRST_PROMPT}` }
    case 'zsh -i':
      return { argv: ['/bin/sh', '-c', ZSH_LAUNCHER, 'sh', program, '-i'], code: ZSH_HOOK }
    default:
      return undefined
  }
}

export class PromptHook {
  readonly #launch: Launch
  #reports: Reader | undefined
  /** How much had been reported at the last input. */
  #outdatedBytes = 0

  /** Gives nothing for a command that is not a plain, interactive bash or zsh. */
  static for(argv: readonly string[]): PromptHook | undefined {
    const launch = launchOf(argv)
    return launch && new PromptHook(launch)
  }

  private constructor(launch: Launch) {
    this.#launch = launch
  }

  readonly starter: Starter = (checked, start) => {
    const { argv, code, env } = this.#launch
    const { program } = checked.spec
    checked.shownArgv = program.argv
    Object.assign(program, { file: argv[0], argv })
    if (env) program.env.overrides?.push(env)
    const handle = withSidePipes(Buffer.from(code), { maxBytes: 32, headBytes: 0 })(checked, start)
    this.#reports = handle.sideOutput
    return handle
  }

  /** The shell is being sent input or a signal, so what it has said so far no longer counts. */
  forget(): void {
    this.#outdatedBytes = this.#reports?.totalBytes ?? 0
  }

  get state(): TerminalActivity['state'] {
    const last = this.#reports?.readFrom(this.#outdatedBytes).text.split('.').at(-2)
    return last === 'prompt' ? 'idle' : last === 'busy' ? 'busy' : 'unknown'
  }
}
