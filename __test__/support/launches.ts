// What every start that fails must look like.

import { text } from 'node:stream/consumers'
import { expect } from 'vitest'
import { failureOf } from './index.ts'

export async function expectFailedLaunch(runtime, spec, code, message) {
  const handle = runtime.spawn(spec)
  const error = await failureOf(handle.done)
  expect(error).toMatchObject({ code, message: expect.stringMatching(message) })
  expect(await failureOf(handle.started)).toBe(error)
  expect([handle.pid, await handle.waitForExit(), await text(handle.stdout)]).toEqual([-1, true, ''])
  expect(runtime.list()).not.toContain(handle)
}
