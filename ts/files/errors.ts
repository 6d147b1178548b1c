// The errors of file calls, in the form that `node:fs` gives its own.

import { dirname } from 'node:path'
import { getSystemErrorMap } from 'node:util'
import { CommandError, errnoOf } from '../protocol/errors.ts'
import type { Answer, Request } from './protocol.ts'

const SYSTEM_CALLS = {
  read: 'open',
  write: 'open',
  stat: 'stat',
  readdir: 'scandir',
  mkdir: 'mkdir',
  rename: 'rename',
  rm: 'rm',
} as const

type Failure = { code: string } & Partial<Answer & { type: 'failed' }>

export function fileError(
  { path: given, operation }: Request,
  { code, reason, within = [], above = 0 }: Failure,
): Error {
  let path = within.length === 0 ? given : [given.replace(/\/$/, ''), ...within].join('/')
  for (let count = 0; count < above && dirname(path) !== path; count++) path = dirname(path)
  const [errno, syscall] = [errnoOf(code), SYSTEM_CALLS[operation.type]]
  const limit =
    operation.type === 'read'
      ? `it is longer than maxBytes, ${operation.maxBytes}`
      : 'it has too many entries'
  const words =
    reason ?? (code === 'OUTPUT_LIMIT' ? limit : getSystemErrorMap().get(errno ?? 0)?.[1]) ?? 'it has failed'
  const dest = operation.type === 'rename' ? operation.to : undefined
  const message = `${code}: ${words}, ${syscall} '${path}'${dest === undefined ? '' : ` -> '${dest}'`}`
  return Object.assign(
    new CommandError(message),
    { code, syscall, path },
    errno !== undefined && { errno },
    dest !== undefined && { dest },
  )
}
