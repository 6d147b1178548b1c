// Errors in Node's words, for the failures that Node, Bun or Deno does not get to report itself.

import { getSystemErrorName } from 'node:util'

export function spawnError(errno: number, call: string, file: string, args: string[]): Error {
  const [code, syscall] = [getSystemErrorName(errno), `${call} ${file}`]
  return nodeError(code, `${syscall} ${code}`, { errno, syscall, path: file, spawnargs: args.slice(1) })
}

export function nodeError(code: string, message: string, more?: object, Class = Error): Error {
  return Object.assign(new Class(message), { code }, more)
}
