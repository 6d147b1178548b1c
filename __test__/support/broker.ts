// An ordinary user on a machine that refuses namespaces, as default Docker does.

import { execFileSync } from 'node:child_process'
import { afterAll, describe, test } from 'vitest'
import { livedIn } from './home.ts'
import { repository, scratch } from './index.ts'

/** Compiles a fixture, into a folder that every user can read. */
export function compiled(name, folder = scratch()) {
  execFileSync('cc', [
    '-O1',
    '-pthread',
    `${repository}__test__/fixtures/${name}.c`,
    '-o',
    `${folder}/${name}`,
  ])
  return `${folder}/${name}`
}

export const landlockVersion = () => Number(execFileSync('perl', ['-e', 'print syscall(444, 0, 0, 1)']))

/** A suite whose `body` gets such a user. `wrapper` goes around the program that refuses namespaces. */
export function describeBroker(name, body, wrapper = () => []) {
  if (landlockVersion() < 2 && !process.env.CI) return test.skip(name)
  describe(name, () => {
    const env = { SPAWNKEEP_CONFINEMENT: '' }
    const user = livedIn({ env, wrapper: [...wrapper(), compiled('like-docker')] })
    afterAll(user.close)
    body(user)
  })
}
