// Checks what a command may use and touch.

import type { Confine, Limits, TreeLimits } from '../native/types.ts'
import * as check from './check.ts'

const [count, positive] = [check.integer(0), check.integer(1)]
const network = check.oneOf('allow', 'deny')

export function checkLimits(value: unknown, name: string): Limits {
  const given = check.fields(value, name, ['cpuSeconds', 'openFiles', 'fileBytes', 'dataBytes'])
  return {
    cpuSeconds: check.optional(positive, given.cpuSeconds, `${name}.cpuSeconds`),
    openFiles: check.optional(count, given.openFiles, `${name}.openFiles`),
    fileBytes: check.optional(count, given.fileBytes, `${name}.fileBytes`),
    dataBytes: check.optional(count, given.dataBytes, `${name}.dataBytes`),
  }
}

export function checkTreeLimits(value: unknown, name: string): TreeLimits {
  const given = check.fields(value, name, ['memoryBytes', 'cpuMs', 'processes'])
  return {
    memoryBytes: check.optional(positive, given.memoryBytes, `${name}.memoryBytes`),
    cpuMs: check.optional(check.deadline, given.cpuMs, `${name}.cpuMs`),
    processes: check.optional(positive, given.processes, `${name}.processes`),
  }
}

/** Gives nothing for a request that restricts nothing, so that it needs no support from the system. */
export function checkConfine(value: unknown, name: string): Confine | undefined {
  const given = check.fields(value, name, ['read', 'write', 'network'])
  const read = check.optional(paths, given.read, `${name}.read`)
  const write = check.optional(paths, given.write, `${name}.write`)
  const denyNetwork = check.optional(network, given.network, `${name}.network`) === 'deny'
  return read || write || denyNetwork ? { read, write, denyNetwork } : undefined
}

function paths(value: unknown, name: string): string[] {
  return check.texts(value, name).map((path, index) => check.word(path, `${name}[${index}]`))
}
