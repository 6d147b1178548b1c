// Checks what a command may use.

import type { Limits, TreeLimits } from '../protocol/wire.ts'
import * as check from './check.ts'

const [count, positive] = [check.integer(0), check.integer(1)]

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
