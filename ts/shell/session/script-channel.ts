// How a call's code reaches its shell, and how the report comes back.

import { randomUUID } from 'node:crypto'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { CommandHandle } from '../../handle/handle.ts'
import { REPORT_FD, withSidePipes } from '../../handle/side-pipes.ts'
import type { CheckedSpec } from '../../spec/command.ts'
import { CODE_VARIABLE } from './dialects/dialect.ts'
import { toBytes, type Bytes } from './state.ts'

/** A report has the variables twice or, if the script has an EXIT trap, up to four times. */
export const MAX_REPORT_BYTES = 128 << 20

export interface Carried {
  handle: CommandHandle
  /** Call it once, after the shell has exited. It gives nothing if the report was too long. */
  takeReport(): Bytes | undefined
}

/** Starts a shell with the code that `write` gives. That is told where to report, if `wantsReport` is set. */
export type ScriptChannel = (
  checked: CheckedSpec,
  start: (checked: CheckedSpec) => CommandHandle,
  write: (reportPath: Bytes | undefined) => Bytes,
  wantsReport: boolean,
) => Carried

export const overPipes: ScriptChannel = (checked, start, write, wantsReport) => {
  const code = Buffer.from(write(wantsReport ? `/dev/fd/${REPORT_FD}` : undefined), 'latin1')
  const keep = wantsReport ? { headBytes: MAX_REPORT_BYTES, maxBytes: 0 } : undefined
  const handle = withSidePipes(code, keep)(checked, start)
  const takeReport = (): Bytes | undefined => {
    const reader = handle.sideOutput
    const pieces = reader?.native.pieces(true) ?? []
    const report = pieces.map(({ bytes }) => bytes.toString('latin1')).join('')
    reader?.native.settle(true)
    return report.length < MAX_REPORT_BYTES ? report : undefined
  }
  return { handle, takeReport }
}

/** For Windows. `directory` is private, and goes with the host. Each file lasts only as long as its shell. */
export function overFiles(directory: string): ScriptChannel {
  return (checked, start, write, wantsReport) => {
    // cmd goes by the extension, and the other shells ignore it.
    const codePath = join(directory, `${randomUUID()}.cmd`)
    const reportPath = `${codePath}.report`
    const remove = (): void => {
      try {
        for (const path of [codePath, reportPath]) rmSync(path, { force: true })
      } catch {
        // A leftover still has it open. It goes with the directory.
      }
    }
    try {
      writeFileSync(codePath, write(wantsReport ? toBytes(reportPath) : undefined), 'latin1')
      if (wantsReport) writeFileSync(reportPath, '')
      checked.spec.program.env.overrides?.push(`${CODE_VARIABLE}=${codePath}`)
      const handle = start(checked)
      if (!wantsReport) void handle.done.then(remove, remove)
      const takeReport = (): Bytes => {
        try {
          return readFileSync(reportPath, 'latin1')
        } catch {
          // The script has removed it, which leaves the state as it was.
          return ''
        } finally {
          remove()
        }
      }
      return { handle, takeReport }
    } catch (error) {
      remove()
      throw error
    }
  }
}
