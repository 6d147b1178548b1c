// What /proc says, which is the judge of what is gone.

import { readdirSync, readFileSync, readlinkSync } from 'node:fs'

export function stat(pid) {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, 'latin1')
    const [state, ppid, group, session] = text.slice(text.lastIndexOf(')') + 2).split(' ')
    return {
      pid,
      name: text.slice(text.indexOf('(') + 1, text.lastIndexOf(')')),
      state,
      ppid: +ppid,
      group: +group,
      session: +session,
    }
  } catch {
    return undefined
  }
}

export const isAlive = (pid) => !['Z', 'X', undefined].includes(stat(pid)?.state)

export const everyProcess = () =>
  readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => stat(+pid))
    .filter(Boolean)

export const childrenOf = (pid) => everyProcess().filter(({ ppid }) => ppid === pid)

/** The living processes whose directory is `dir`, from /proc. A tree cannot shed that as it can its environment. */
export function livingIn(dir) {
  return everyProcess().filter(({ pid }) => {
    try {
      return readdirSync(`/proc/${pid}/task`).some((task) => linkOf(`/proc/${pid}/task/${task}/cwd`) === dir)
    } catch {
      return false
    }
  })
}

function linkOf(path) {
  try {
    return readlinkSync(path)
  } catch {
    return undefined
  }
}

export function descendants(pid = process.pid, table = everyProcess()) {
  return table
    .filter(({ ppid }) => ppid === pid)
    .flatMap((child) => [child, ...descendants(child.pid, table)])
}
