// The layers of the source, and the files that they are built into.

import { mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { breaches } from '../../scripts/layers.mjs'
import { repository, scratch, write } from '../support/index.ts'

test('the lint finds a loose file, and an import that leads up or sideways, even a lazy one', () => {
  const root = scratch()
  for (const folder of ['spec', 'run']) mkdirSync(`${root}/${folder}`)
  write(root, 'loose.ts', '')
  write(root, 'spec/a.ts', "import '../support/b.ts'\nimport './c.ts'\nlazy(() => require('../jobs/d.ts'))")
  write(root, 'run/a.ts', "import type { A } from '../terminal/e.ts'")
  expect(breaches(root).toSorted()).toEqual([
    expect.stringContaining('loose.ts is in no folder'),
    expect.stringContaining('run/a.ts imports terminal/e.ts'),
    expect.stringContaining('spec/a.ts imports jobs/d.ts'),
  ])
})

test('only register has a copy of what another shared file holds, and that is only its hooks', () => {
  const modulesOf = (file) =>
    new Set(readFileSync(`${repository}dist/${file}`, 'utf8').match(/(?<=^\/\/ ts\/)\S+$/gm))
  const all = readdirSync(`${repository}dist`)
    .filter((file) => !['register.cjs', 'doctor-actor.cjs'].includes(file))
    .flatMap((file) => [...modulesOf(file)])
  expect(all).toContain('command/command.ts')
  expect(all.filter((module, index) => all.indexOf(module) !== index)).toEqual([])
  expect([...modulesOf('register.cjs')].toSorted()).toEqual([
    ...['hooks', 'recognise', 'register', 'warning'].map((name) => `child-process/${name}.ts`),
    'entries/register.ts',
    'support/thread.ts',
  ])
})
