// A root that the host may not signal, as under sudo. It gets no invented status, and does not keep the host alive.

import { describe, expect, test } from 'vitest'
import { inHost, isRoot, livingIn, reapAfterTest, scratch, stage } from '../support/index.ts'

/** Runs `script` as root without CAP_KILL, which may not signal another user's processes. */
async function withUnkillableRoot(script) {
  const cwd = scratch()
  reapAfterTest(cwd)
  const result = await inHost(
    `
    const spec = { argv: ['sleep', '50'], user: 'nobody', cwd: '${cwd}', graceMs: 1 }
    const options = { uid: 65534, cwd: '${cwd}', graceMs: 1, stdio: 'ignore' }
    const code = (promise) => promise.then(() => 'resolved', (error) => error.code)
    console.log(JSON.stringify(await (async () => { ${script} })()))`,
    { path: 'setpriv', flags: ['--bounding-set=-kill', `${stage}/node`] },
  )
  // The host has exited by itself, before the command.
  expect(livingIn(cwd).map(({ name }) => name)).toContain('sleep')
  return result
}

describe.runIf(isRoot())('a root that outlasts KILL', () => {
  test.for([
    ['run', 'return code(sk.run({ ...spec, timeoutMs: 200 }))'],
    ['done', 'return code(sk.spawn({ ...spec, timeoutMs: 200 }).done)'],
    ['waitForExit', 'const h = sk.spawn(spec); await h.started; h.terminate(); return code(h.waitForExit())'],
    ['dispose', 'const r = sk.createRuntime(); await r.spawn(spec).started; return code(r.dispose())'],
    ['a terminal', 'return code((await sk.spawnTerminal(spec)).terminate())'],
    [
      'a job',
      `const jobs = sk.createJobs()
      const id = jobs.start('me', { ...spec, argv: ['sh', '-c', 'echo up; exec sleep 50'] })
      await jobs.poll('me', id, { until: 'up', waitMs: 20000 })
      return code(jobs.stop('me', id))`,
    ],
    ['a ChildProcess', "const c = sk.spawn('sleep', ['50'], options); c.terminate(); return code(c.done)"],
  ])('is reported by %s, and the host can then exit', async ([, script]) => {
    expect(await withUnkillableRoot(script)).toBe('SURVIVORS')
  })

  test('has no status in spawnSync', async () => {
    const result = await withUnkillableRoot(`
      const { status, signal, error } = sk.spawnSync('sleep', ['50'], { ...options, timeout: 200 })
      return { status, signal, code: error.code }`)
    expect(result).toEqual({ status: null, signal: null, code: 'ETIMEDOUT' })
  })

  test("still gets its true exit event after Node's own timeout", async () => {
    const result = await withUnkillableRoot(`
      sk.spawn(spec).unref()
      const child = sk.spawn('sleep', ['2'], { ...options, timeout: 100 }).on('error', () => {})
      return new Promise((resolve) => child.on('exit', (...status) => resolve(status)))`)
    expect(result).toEqual([0, null])
  })
})
