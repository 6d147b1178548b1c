// An agent's tools: a confined shell that remembers, calls that may go on in the background, and files under
// the same rules. Each method takes a model's arguments, and resolves with the text to hand back to it.

import { dirname, isAbsolute } from 'node:path'
import spawnkeep, { createJobs, nonInteractiveEnv } from 'spawnkeep'

/** About 4,000 tokens. */
const MAX_BYTES = 16_000

/** What to tell the model of its sandbox. */
export const instructions =
  'You can change only the workspace and $TMPDIR, so keep scratch files there and not in /tmp. ' +
  'Files such as .env look empty, and one that you make cannot be changed or removed.'

/**
 * @typedef {object} OwnOptions
 * @property {string} [cwd] The workspace, which is all that the model can change.
 * @property {string[]} [domains] What it may reach without asking.
 * @property {(domain: string) => boolean | Promise<boolean>} [askUser] Decides about any other, once.
 * @property {(path: string) => void} [tellUser] Hears of each new file such as `.mcp.json`, which the user's own tools obey.
 * @property {import('spawnkeep').WorkspacePolicyOptions} [policy] What else it may do, such as `{ git: 'commit' }`.
 *
 * @param {string} owner The conversation.
 * @param {import('spawnkeep').Runtime} [runtime] Give it a remote one, and the tools work there.
 * @param {import('spawnkeep').ShellSessionOptions & OwnOptions} [options] With `confine: undefined`, nothing is
 * confined. That is the only way outside Linux.
 */
export function shellTool(owner, runtime, options = {}) {
  const { cwd = '.', domains = [], askUser = () => false, tellUser, policy, env, ...rest } = options
  const jobs = createJobs({ runtime, maxPollBytes: MAX_BYTES })
  const { workspacePolicy, createShellSession } = runtime ?? spawnkeep
  const opening = (async () => {
    const network = typeof policy?.network === 'string' ? policy.network : { ...policy?.network, domains }
    const confine = 'confine' in rest ? rest.confine : await workspacePolicy(cwd, { ...policy, network })
    return await createShellSession({ ...rest, cwd, confine, env: { ...nonInteractiveEnv, ...env } })
  })()
  opening.catch(() => {}) // Each method reports it.
  const [allowed, noticed] = [new Set(domains), new Set()]
  /** @type {Map<string, Promise<string>>} */
  const verdicts = new Map()

  /** @type {(host: string) => Promise<string>} */
  async function ask(host) {
    if (!(await askUser(host)))
      return `the sandbox has refused a connection to ${host}, and the user does not allow it`
    await (await opening).confinement?.setDomains([...allowed.add(host)])
    return `the sandbox had refused a connection to ${host}; the user now allows it, so try again`
  }

  /** @type {(path: string) => Promise<string | false>} */
  async function notice(path) {
    if (noticed.has(path)) return false
    noticed.add(path)
    tellUser?.(path)
    const error = await (await opening).files.readFile(path, { maxBytes: 0 }).catch((reason) => reason)
    return error.code === 'EACCES' && `${path} has the name of a secret, so the sandbox now hides it`
  }

  /** @type {(id: string, poll: import('spawnkeep').JobPoll) => Promise<string>} */
  async function report(id, poll) {
    for (const { host } of poll.refusedConnections) if (!verdicts.has(host)) verdicts.set(host, ask(host))
    const notes = [
      poll.truncated && poll.spillPaths.stdout && `the whole output is in ${poll.spillPaths.stdout}`,
      ...(await Promise.all(poll.appeared.map(notice))),
      ...new Set(await Promise.all(poll.refusedConnections.map(({ host }) => verdicts.get(host)))),
      stateOf(id, poll),
    ]
    return withNotes(poll.stdout.trimEnd(), notes)
  }

  /** @type {<Call>(work: (call: Call, session: import('spawnkeep').ShellSession) => Promise<string>) => (call: Call) => Promise<string>} */
  const tool = (work) => (call) =>
    opening.then((session) => work(call, session)).catch((error) => `[failed: ${error.message}]`)

  return {
    /**
     * Runs a command. If it ends within `waitMs`, its `cd`, variables and functions last. If not, it goes on as a job.
     * Only one with `stdin` or `terminal` can be typed to, since tools such as `rg` would wait on an open input.
     */
    bash: tool(
      async (
        /** @type {Bash} */ { command, cwd: folder, stdin = false, terminal = false, waitMs = 30_000, until },
        session,
      ) => {
        const id = jobs.start(owner, {
          ...session.command(command, { remember: true }),
          ...(folder && { cwd: isAbsolute(folder) ? folder : `${session.cwd}/${folder}` }),
          ...(terminal ? { terminal } : { stdin, mergeStderr: true }),
          plain: true,
          spill: { maxBytes: 100_000_000 },
        })
        // With `until`, the line may well come from a server that the shell has left behind.
        const poll = await jobs.poll(owner, id, {
          waitMs,
          until,
          wakeOn: until ? [] : terminal ? ['exit', 'prompt'] : ['exit'],
        })
        // A call of `run` gets the session out of a directory that has gone.
        const { lostCwd } = poll.status === 'failed' ? await session.run('') : {}
        return lostCwd
          ? `[not run: ${lostCwd} has gone, and the directory is now ${session.cwd}]`
          : report(id, poll)
      },
    ),

    /** Gives a job's new output. */
    poll: tool(async (/** @type {Job} */ { id, waitMs, until }) =>
      report(id, await jobs.poll(owner, id, { waitMs, until })),
    ),

    /** Types to a job. `end` closes its input. */
    type: tool(
      async (
        /** @type {Job & { text: string, end?: boolean }} */ { id, text, end, waitMs = 1000, until },
      ) => {
        await jobs.write(owner, id, text, { end })
        return report(id, await jobs.poll(owner, id, { waitMs, until }))
      },
    ),

    /** Ends a job, with all that it has started. */
    stop: tool(async (/** @type {Job} */ { id }) => report(id, await jobs.stop(owner, id))),

    /** Gives as much of a file as suits a model, from the byte `offset` on. */
    read: tool(async (/** @type {{ path: string, offset?: number }} */ { path, offset = 0 }, { files }) => {
      const bytes = Buffer.concat(
        await files.createReadStream(path, { start: offset, end: offset + MAX_BYTES }).toArray(),
      )
      if (bytes.length <= MAX_BYTES) return bytes.toString()
      // It ends after a line, or else before a character's first byte.
      const length =
        bytes.lastIndexOf('\n') + 1 ||
        bytes.findLastIndex((byte, at) => byte >> 6 !== 2 || at === MAX_BYTES - 3)
      return `${bytes.subarray(0, length)}[more follows from offset ${offset + length}]`
    }),

    /** Makes a file, or replaces it. */
    write: tool(async (/** @type {{ path: string, text: string }} */ { path, text }, { files }) => {
      if (path.startsWith('~')) throw new Error('only a shell expands ~, so give the whole path')
      await files.mkdir(dirname(path), { recursive: true })
      await files.writeFile(path, text)
      return withNotes('[written]', await Promise.all((await files.appeared()).map(notice)))
    }),

    /** Replaces the one place where a file has `old`. Its other bytes stay, even if they are not UTF-8. */
    edit: tool(
      async (/** @type {{ path: string, old: string, text: string }} */ { path, old, text }, { files }) => {
        const bytes = await files.readFile(path)
        const at = bytes.indexOf(old)
        if (at === -1 || at !== bytes.lastIndexOf(old))
          throw new Error(`${path} must have that text exactly once`)
        await files.writeFile(
          path,
          Buffer.concat([
            bytes.subarray(0, at),
            Buffer.from(text),
            bytes.subarray(at + Buffer.byteLength(old)),
          ]),
        )
        return '[edited]'
      },
    ),

    /** Ends all that the conversation has started. */
    close: () => jobs.shutdown(owner).finally(async () => (await opening.catch(() => {}))?.dispose()),
  }
}

/** @typedef {{ command: string, cwd?: string, stdin?: boolean, terminal?: boolean, waitMs?: number, until?: string }} Bash */
/** @typedef {{ id: string, waitMs?: number, until?: string }} Job */

/** @type {(text: string, notes: unknown[]) => string} */
function withNotes(text, notes) {
  return [text, ...notes.map((note) => note && `[${note}]`)].filter(Boolean).join('\n')
}

/** @type {(id: string, poll: import('spawnkeep').JobPoll) => string} */
function stateOf(id, { status, endedBy, exitCode, signal, inputWaiting, error }) {
  if (status === 'failed' || status === 'stopped') return error ? `failed: ${error}` : status
  if (!endedBy) return `${inputWaiting ? 'waiting for input' : 'still running'} as job ${id}`
  const ending = `${signal ? `killed by ${signal}` : `exit code ${exitCode}`}${endedBy === 'exit' ? '' : `; ended by: ${endedBy}`}`
  return status === 'running' ? `${ending}; what it started is still running as job ${id}` : ending
}
