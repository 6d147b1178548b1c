// An agent's whole shell tool: foreground, background, poll and stop, with output fit for a model.

import { createJobs, nonInteractiveEnv, plainText } from 'spawnkeep'

/**
 * Each method resolves with the text to hand to the model.
 *
 * @param {string} owner The conversation. It can neither see nor stop another's jobs.
 * @param {import('spawnkeep').Jobs} jobs Give it a remote runtime, and the tool runs there.
 */
export function shellTool(owner, jobs = createJobs()) {
  return {
    /**
     * Runs a command. If it outlasts `waitMs`, or prints `until`, it goes on in the background.
     *
     * @param {{ command: string, cwd?: string, waitMs?: number, until?: string }} call
     */
    async bash({ command, cwd, waitMs = 10_000, until }) {
      const id = jobs.start(owner, {
        argv: ['bash', '-c', command],
        cwd,
        env: nonInteractiveEnv,
        timeoutMs: 3_600_000,
        spill: { maxBytes: 100_000_000 },
      })
      return render(id, await jobs.poll(owner, id, { waitMs, until }))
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
  const state = {
    running: `still running as job ${id}`,
    exited: poll.timedOut ? 'timed out' : (poll.signal ?? `exit code ${poll.exitCode}`),
    stopped: 'stopped',
    failed: `failed: ${poll.error}`,
  }
  return [
    plainText(poll.stdout).trimEnd(),
    poll.stderr && `[stderr]\n${plainText(poll.stderr).trimEnd()}`,
    poll.truncated && `[full output: ${Object.values(poll.spillPaths).join(', ')}]`,
    `[${state[poll.status]}]`,
  ]
    .filter(Boolean)
    .join('\n')
}
