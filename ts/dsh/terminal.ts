// A terminal, with the methods that newer versions of deepseek-harness call.

import type { Terminal } from '../../index.js'
import type { HarnessTerminal, TerminalActivity } from '../../types/dsh.mjs'
import type { PromptHook } from './prompt-hook.ts'

export function forHarness(terminal: Terminal, hook: PromptHook | undefined): Terminal & HarnessTerminal {
  const write = terminal.write.bind(terminal)
  const resize = terminal.resize.bind(terminal)
  const signalForeground = terminal.signalForeground.bind(terminal)
  const activity: TerminalActivity = { state: 'unknown', revision: 0 }
  /** Whether somebody has typed a line, and not yet entered it. */
  let isTyping = false

  return Object.assign(terminal, {
    write(data: string | Uint8Array): Promise<void> {
      activity.revision++
      if (data.length > 0) hook?.forget()
      // Ctrl-C discards the line.
      if (data.length > 0) isTyping = !['\r', '\n', '\u0003'].includes(lastCharacter(data))
      return write(data)
    },
    signalForeground(signal: NodeJS.Signals): Promise<number> {
      activity.revision++
      hook?.forget()
      return signalForeground(signal)
    },
    resize: (cols: number | { rows: number; cols: number }, rows = 0): Promise<void> =>
      resize(typeof cols === 'number' ? { rows, cols } : cols),
    async inspectActivity(): Promise<TerminalActivity> {
      const { revision } = activity
      const seen = await observe(terminal).catch(() => 'unknown' as const)
      const isStale = isTyping || activity.revision !== revision
      const state = seen === 'reading' ? (isStale || !hook ? 'unknown' : hook.state) : seen
      if (state !== activity.state) Object.assign(activity, { state, revision: activity.revision + 1 })
      return { ...activity }
    },
  })
}

function lastCharacter(data: string | Uint8Array): string {
  return typeof data === 'string' ? data.slice(-1) : String.fromCharCode(data.at(-1) ?? 0)
}

/** The harness may close an idle terminal, so every doubt counts against that. */
async function observe(terminal: Terminal): Promise<TerminalActivity['state'] | 'reading'> {
  const [foreground, members] = await Promise.all([terminal.inspectForeground(), terminal.processes()])
  if (members.some(({ pid }) => pid !== terminal.pid)) return 'busy'
  if (await terminal.waitForExit(AbortSignal.abort())) return 'idle'
  return foreground?.inputWaiting ? 'reading' : 'unknown'
}
