// Help with output that a person will not be reading.

import type { nonInteractiveEnv as declared } from '../../index.js'
import { addon } from '../native/load.ts'
import * as check from '../spec/check.ts'
import { isWindows } from '../support/system.ts'

export const nonInteractiveEnv = Object.freeze<Record<string, string | undefined>>({
  // Pagers.
  PAGER: 'cat',
  GIT_PAGER: 'cat',
  GH_PAGER: 'cat',
  MANPAGER: 'cat',
  SYSTEMD_PAGER: 'cat',
  BAT_PAGER: 'cat',
  PSQL_PAGER: 'cat',
  AWS_PAGER: '',
  // Editors: the text is accepted as it stands.
  EDITOR: 'true',
  VISUAL: 'true',
  GIT_EDITOR: 'true',
  GIT_SEQUENCE_EDITOR: 'true',
  HGEDITOR: 'true',
  SVN_EDITOR: 'true',
  KUBE_EDITOR: 'true',
  // Colours and progress bars. FORCE_COLOR is removed, since to Python's Rich even 0 means a terminal.
  TERM: 'dumb',
  NO_COLOR: '1',
  FORCE_COLOR: undefined,
  CLICOLOR: '0',
  CLICOLOR_FORCE: '0',
  CARGO_TERM_COLOR: 'never',
  npm_config_progress: 'false',
  PIP_PROGRESS_BAR: 'off',
  // Buffers: Python would hold back its output for as long as that goes to a pipe.
  PYTHONUNBUFFERED: '1',
  // The host's terminal, which a passphrase prompt or a multiplexer would find by these names.
  GPG_TTY: '',
  SSH_TTY: '',
  TMUX: '',
  TMUX_PANE: '',
  STY: '',
  // The host's editor, under which every Electron program would run as Node.
  ELECTRON_RUN_AS_NODE: undefined,
  // Prompts.
  GIT_TERMINAL_PROMPT: '0',
  GIT_ASKPASS: '',
  GCM_INTERACTIVE: 'never',
  GH_PROMPT_DISABLED: '1',
  // On Windows a command always has a console, where ssh would ask unseen. So it is sent to a program that fails.
  ...(isWindows ? { SSH_ASKPASS_REQUIRE: 'force', SSH_ASKPASS: 'false' } : { SSH_ASKPASS_REQUIRE: 'never' }),
  DEBIAN_FRONTEND: 'noninteractive',
  APT_LISTCHANGES_FRONTEND: 'none',
  PIP_NO_INPUT: '1',
  POETRY_NO_INTERACTION: '1',
  COMPOSER_NO_INTERACTION: '1',
  COREPACK_ENABLE_DOWNLOAD_PROMPT: '0',
  TF_INPUT: '0',
}) as typeof declared

/** The length of V8's longest string. */
const MAX_TEXT_BYTES = 2 ** 29 - 24

export function plainText(text: string | Uint8Array): string {
  const source = typeof text === 'string' ? text : Buffer.from(check.bytes(text, 'text')).toString()
  const plain = addon().plainText(source, MAX_TEXT_BYTES)
  if (plain !== null) return plain
  const message = `the plain text would be longer than ${MAX_TEXT_BYTES} bytes, which is the limit for a string`
  throw Object.assign(new RangeError(message), { code: 'ERR_STRING_TOO_LONG' })
}
