// Prompts, shells and real tools, as a harness meets them.

import { symlinkSync } from 'node:fs'
import { createJobs, nonInteractiveEnv } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { actor } from '../../support/actors.ts'
import { bash, scratch, write } from '../../support/index.ts'
import { usePlace } from '../../support/place.ts'

const waitMs = 600_000

const place = usePlace()

const start = (spec) => {
  const jobs = createJobs({ runtime: place.runtime })
  onTestFinished(() => jobs.shutdown())
  const id = jobs.start('me', spec)
  return {
    poll: (wait) => jobs.poll('me', id, { waitMs, ...wait }),
    type: (data) => jobs.write('me', id, data),
  }
}

test("wakeOn 'prompt' ends the wait at each question, and not before", async () => {
  const script = 'sleep 0.2; read -p \'Go on? \' word; sleep 0.2; read -p "$word? " word'
  const { poll, type } = start({ argv: bash(script), terminal: true, plain: true })
  expect(await poll({ wakeOn: ['prompt'] })).toMatchObject({ stdout: 'Go on? ', inputWaiting: true })
  expect((await poll({ waitMs: 0 })).inputWaiting).toBe(true)
  await type('yes\r')
  expect(await poll({ wakeOn: ['prompt'] })).toMatchObject({ stdout: 'yes\nyes? ', inputWaiting: true })
  await type('\r')
  expect(await poll({ wakeOn: ['prompt'] })).toMatchObject({ status: 'exited', inputWaiting: false })
})

test("a terminal job's queries are answered", async () => {
  const script = String.raw`stty -echo; printf '\e[6n'; read -d R at; printf '\e[c'; read -d c kind; echo "$at $kind" | tr -d '\033'`
  expect((await start({ argv: bash(script), terminal: true, plain: true }).poll()).stdout).toBe(
    '[1;1 [?1;2\n',
  )
})

test("with nonInteractiveEnv, Python's output is not held back", async () => {
  const argv = ['python3', '-c', 'import time; print("up"); time.sleep(50)']
  const { poll } = start({ argv, env: nonInteractiveEnv, dropEnv: ['PYTHON*'] })
  expect(await poll({ until: 'up' })).toMatchObject({ status: 'running', matched: true })
})

test('a process that sets its title has no empty arguments, and one that was given some keeps them', async () => {
  for (const [title, ending] of [
    ["process.title = 'npm run dev'", ['npm run dev']],
    ['', ['', '']],
  ]) {
    const argv = actor(`${title}; print('up'); await sleep(40_000)`, '', '')
    await using handle = place.runtime.spawn({ argv, stdio: { stdout: { maxBytes: 9 } } })
    await handle.waitFor({ output: 'up' })
    expect((await handle.processes())[0].argv.slice(-2)).toEqual(ending)
  }
})

test('ending an extra descriptor gives the command an end of file, and its answer still arrives', async () => {
  const { extra } = place.runtime.spawn({
    argv: bash('tr a-z A-Z <&7 >&7'),
    stdio: { extra: { 7: 'pipe' } },
  })
  extra[7].end('ping')
  expect(String(Buffer.concat(await extra[7].toArray()))).toBe('PING')
})

test("the shell is the runtime's bash, which takes any script and can read the profile", async () => {
  const [bin, HOME] = [scratch(), scratch()]
  symlinkSync(await place.runtime.resolveExecutable('bash'), `${bin}/bash`)
  write(HOME, '.profile', 'FROM=profile')
  await using runtime = place.create({ defaults: { env: { PATH: `${bin}:/usr/bin:/bin`, HOME } } })
  const { path, kind, command } = await runtime.resolveShell()
  expect([path, kind]).toEqual([`${bin}/bash`, 'bash'])
  const last = async (spec) => (await runtime.run(spec)).stdout.split('\n').at(-2)
  expect(await last(command('-x 2>/dev/null; echo "[$FROM]"'))).toBe('[]')
  expect(await last(command('echo "[$FROM]"', { login: true }))).toBe('[profile]')
})
