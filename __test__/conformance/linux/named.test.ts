// A named tree, found through another runtime after the first has gone.

import { randomUUID } from 'node:crypto'
import { rmSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { bash, failureOf, livingIn, reapAfterTest, scratch, sleepersIn } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'
import { recordIn } from '../../support/records.mjs'

const place = usePlace()

test('a released tree is found by its name, and ended with the proof', async () => {
  const [name, cwd] = [randomUUID(), scratch()]
  reapAfterTest(cwd)
  // A far side's environment is its own, so this uses the usual folder.
  onTestFinished(() =>
    rmSync(recordIn(`/var/tmp/spawnkeep-named-${process.getuid()}`, name), { force: true }),
  )
  const argv = bash("trap 'exit 7' TERM; setsid sleep 40 & echo up; wait")
  const spec = { name, argv, cwd, stdio: { stdout: { file: `${cwd}/log` }, stderr: 'stdout' } }
  const first = place.create({})
  const handle = first.spawn(spec)
  const pid = await handle.started
  await Promise.all([handle.release(), sleepersIn(cwd, 1)])
  await first.dispose()

  expect((await failureOf(place.runtime.spawn(spec).done)).code).toBe('NAME_TAKEN')
  expect(await place.runtime.listNamed()).toContainEqual(expect.objectContaining({ name, pid, alive: true }))
  const tree = await place.runtime.attach(name)
  await tree.waitFor({ output: 'up' })
  tree.terminate()
  expect([await tree.waitForExit(), livingIn(cwd)]).toEqual([true, []])
  expect(await tree.exited).toEqual({ exitCode: 7, signal: null })
})
