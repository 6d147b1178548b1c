// An agent's whole shell tool: foreground, background, poll and stop, with output fit for a model.

import { createJobs, nonInteractiveEnv, resolveShell } from 'spawnkeep'

/**
 * Each method resolves with the text to hand to the model.
 *
 * @param {string} owner The conversation. It can neither see nor stop another's jobs.
 * @param {import('spawnkeep').Runtime} [runtime] Give it a remote one, and the tool runs there.
 */
export function shellTool(owner, runtime) {
  const jobs = createJobs({ runtime })
  return {
    /**
     * Runs a command. If it outlasts `waitMs`, or prints `until`, it goes on in the background.
     *
     * @param {{ command: string, cwd?: string, waitMs?: number, until?: string }} call
     */
    async bash({ command, cwd, waitMs = 10_000, until }) {
      const shell = await (runtime ? runtime.resolveShell() : resolveShell())
      const id = jobs.start(owner, {
        ...shell.command(command),
        cwd,
        env: nonInteractiveEnv,
        plain: true,
        timeoutMs: 3_600_000,
        spill: { maxBytes: 100_000_000 },
      })
      // With `until`, the line may well come from a server that the shell has left behind.
      return render(id, await jobs.poll(owner, id, { waitMs, until, wakeOn: until ? [] : ['exit'] }))
    },

    /** @param {{ id: string, waitMs?: number, until?: string }} call */
    poll: async ({ id, ...wait }) => render(id, await jobs.poll(owner, id, wait)),

    /** @param {{ id: string }} call */
    stop: async ({ id }) => render(id, await jobs.stop(owner, id)),

    /** Ends all that the conversation has started. */
    close: () => jobs.shutdown(owner),
  }
}

/**
 * @param {string} id
 * @param {import('spawnkeep').JobPoll} poll
 */
function render(id, poll) {
  const exit = poll.timedOut ? 'timed out' : (poll.signal ?? `exit code ${poll.exitCode}`)
  const state = {
    running: poll.endedBy
      ? `${exit}; what it started is still running as job ${id}`
      : `still running as job ${id}`,
    exited: exit,
    stopped: 'stopped',
    failed: `failed: ${poll.error}`,
  }
  const files = Object.values(poll.spillPaths)
  return [
    poll.stdout.trimEnd(),
    poll.stderr && `[stderr]\n${poll.stderr.trimEnd()}`,
    poll.truncated && files.length > 0 && `[full output: ${files.join(', ')}]`,
    `[${state[poll.status]}]`,
  ]
    .filter(Boolean)
    .join('\n')
}
