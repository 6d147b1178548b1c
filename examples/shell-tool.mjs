// An agent's whole shell tool: a shell that remembers, jobs in the background, and output fit for a model.

import { createJobs, createShellSession, nonInteractiveEnv } from 'spawnkeep'

const OUTPUT = { plain: true, spill: { maxBytes: 100_000_000 } }

/**
 * Each method resolves with the text to hand to the model.
 * @param {string} owner The conversation. It can neither see nor stop another's jobs.
 * @param {import('spawnkeep').Runtime} [runtime] Give it a remote one, and the tool runs there.
 * @param {import('spawnkeep').ShellSessionOptions} [options] Such as `cwd`, `profile` and `confine`.
 */
export function shellTool(owner, runtime, options) {
  const jobs = createJobs({ runtime })
  const create = runtime?.createShellSession ?? createShellSession
  const opening = create({ ...options, env: { ...nonInteractiveEnv, ...options?.env } })
  opening.catch(() => {}) // Each method reports it.
  /** @type {(id: string) => Promise<import('spawnkeep').Handle | undefined>} What a call has left running. */
  const leftBy = async (id) => (await opening).list().find(({ pid }) => id === `call${pid}`)
  return {
    /**
     * Runs a command, whose `cd`, variables and functions last. With `background`, `until` or a `cwd` of
     * its own, it is a job instead: that starts from the same state, and may outlast `waitMs`.
     * @param {{ command: string, waitMs?: number, background?: boolean, until?: string, cwd?: string }} call
     */
    async bash({ command, background, until, cwd, waitMs = background ? 1000 : 120_000 }) {
      const session = await opening
      if (background || until || cwd) {
        const id = jobs.start(owner, { ...session.command(command), ...OUTPUT, cwd: cwd ?? session.cwd })
        // With `until`, the line may well come from a server that the shell has left behind.
        return ofJob(id, await jobs.poll(owner, id, { waitMs, until, wakeOn: until ? [] : ['exit'] }))
      }
      const result = await session.run(command, { ...OUTPUT, timeoutMs: waitMs })
      const { output, leftovers, timedOut, lostCwd, cwd: now } = result
      const id = leftovers.length > 0 && !timedOut && `call${session.list().at(-1)?.pid}`
      const moved = lostCwd ? `; ${lostCwd} had gone, and the directory is now ${now}` : ''
      return render(result, [output.stdout.spillPath, output.stderr.spillPath], ending(result, id) + moved)
    },

    /** @param {{ id: string, waitMs?: number, until?: string }} call */
    poll: async ({ id, ...wait }) =>
      (await leftBy(id)) ? '[running, unwatched]' : ofJob(id, await jobs.poll(owner, id, wait)),

    /** @param {{ id: string }} call */
    async stop({ id }) {
      const tree = await leftBy(id)
      await tree?.[Symbol.asyncDispose]()
      return tree ? '[stopped]' : ofJob(id, await jobs.stop(owner, id))
    },

    /** Ends all that the conversation has started. */
    close: () => Promise.all([jobs.shutdown(owner), opening.then((session) => session.dispose())]),
  }
}

/** @type {(result: import('spawnkeep').Outcome & { timedOut: boolean }, id: string | false) => string} */
const ending = ({ timedOut, signal, exitCode }, id) =>
  (timedOut ? 'timed out' : (signal ?? `exit code ${exitCode}`)) +
  (id ? `; what it started is still running as job ${id}` : '')

/** @type {(id: string, poll: import('spawnkeep').JobPoll) => string} */
function ofJob(id, poll) {
  const running = poll.endedBy ? ending(poll, id) : `still running as job ${id}`
  const states = { running, exited: ending(poll, false), stopped: 'stopped', failed: `failed: ${poll.error}` }
  return render(poll, Object.values(poll.spillPaths), states[poll.status])
}

/** @type {(output: { stdout: string, stderr: string, truncated: boolean }, files: unknown[], state: string) => string} */
function render({ stdout, stderr, truncated }, files, state) {
  const full = truncated && files.some(Boolean) && `[full output: ${files.filter(Boolean).join(', ')}]`
  const parts = [stdout.trimEnd(), stderr && `[stderr]\n${stderr.trimEnd()}`, full, `[${state}]`]
  return parts.filter(Boolean).join('\n')
}
