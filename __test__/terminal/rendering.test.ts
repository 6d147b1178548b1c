// Rendering and searching beside other things: other commands, the event loop, shells, and a command's own end.

import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { createJobs, run, spawn, spawnTerminal } from 'spawnkeep'
import { expect, test } from 'vitest'
import { bash, eventually, inHost, livingIn, ownRuntime, scratch, write } from '../support/index.ts'

const ESC = '\u001B'
const waitMs = 25_000

/** Each of these fills a million cells, so the whole would take the better part of an hour. */
const costlyOutput = () => write(scratch(), 'output', `${ESC}#8`.repeat(1_000_000))
const HUGE = { rows: 1000, cols: 1000 }

test("a renderer that is far behind holds its own command back, and no other's timeout or its own end", async () => {
  const cwd = scratch()
  await using jobs = createJobs()
  const id = jobs.start('me', { argv: ['cat', costlyOutput()], cwd, terminal: HUGE, plain: true })
  const terminal = await jobs.get('me', id)
  await terminal.waitFor({ output: /$/ })
  const asked = terminal.screen()

  expect((await run({ argv: ['sleep', '30'], timeoutMs: 50 })).endedBy).toBe('timeout')
  expect(terminal.collected.snapshot().totalBytes).toBeLessThan(200_000)
  await terminal.terminate()
  expect(livingIn(cwd)).toEqual([])

  const { stdout, truncated } = await jobs.stop('me', id)
  expect([stdout.slice(-60), truncated]).toEqual([
    expect.stringMatching(/\n\[\.\.\. \d+ bytes omitted \.\.\.\]\n$/),
    true,
  ])
  expect((await asked).lines).toHaveLength(1000)
})

test("a renderer that is far behind does not hold up the host's exit", async () => {
  const cwd = scratch()
  const result = await inHost(`
    const terminal = await sk.spawnTerminal({ argv: ['cat', '${costlyOutput()}'], cwd: '${cwd}', rows: 1000, cols: 1000, screen: true })
    terminal.output.once('data', () => { terminal.screen(); console.log('true'); process.exit() })`)
  expect([result, livingIn(cwd)]).toEqual([true, []])
})

test('a narrow resize, and a title without an end, take little memory', async () => {
  const script = String.raw`head -c 99000 /dev/zero | tr '\0' x; printf '\n\033]0;'; head -c 70000000 /dev/zero | tr '\0' y; echo END; sleep 20`
  const mebibytes = await inHost(`
    await sk.run({ argv: ['true'] })
    const before = process.resourceUsage().maxRSS
    const argv = ['sh', '-c', ${JSON.stringify(script)}]
    const terminal = await sk.spawnTerminal({ argv, rows: 100, cols: 1000, screen: true, collect: { maxBytes: 99 } })
    for await (const { text } of terminal.collected.follow()) if (text.includes('D')) break
    await terminal.resize({ rows: 100, cols: 1 })
    await terminal.screen()
    console.log((process.resourceUsage().maxRSS - before) / 1024)
    await terminal.terminate()`)
  expect(mebibytes).toBeLessThan(50)
})

test('the last screen and the last text outlast their runtime', async () => {
  const runtime = ownRuntime()
  const argv = bash('trap "echo bye; exit" TERM; echo up; sleep 30 & wait')
  const terminal = await runtime.spawnTerminal({ argv, screen: true, collect: { maxBytes: 99 } })
  let onUp
  const isUp = new Promise((resolve) => (onUp = resolve))
  const running = runtime.run({ argv, plain: true, onOutput: onUp })
  await Promise.all([terminal.waitFor({ output: 'up' }), isUp])
  await runtime.dispose()
  expect([(await terminal.screen()).lines[0], (await running).stdout]).toEqual(['up', 'up\nbye\n'])
})

test('the event loop gets turns while until searches costly output, and the match is still found', async () => {
  await using jobs = createJobs()
  const file = write(scratch(), 'output', `${`${ESC}[?47h${ESC}[999Bx`.repeat(30_000)}the end`)
  const id = jobs.start('me', { argv: bash('cat "$1"; sleep 30', file) })
  const { collected } = await jobs.get('me', id)
  await eventually(() => expect(collected.stdout.snapshot().text).toMatch(/the end$/))
  let [turns, isOver] = [0, false]
  const count = () => isOver || (turns++, setImmediate(count))
  count()
  const { matched } = await jobs.poll('me', id, { until: 'the end', waitMs })
  isOver = true
  expect([matched, turns > 3]).toEqual([true, true])
})

test('a slow pattern holds the command back, and so sees every byte', async () => {
  const noise = `yes '${'build '.repeat(4)}' | head -c 9000000; echo`
  const argv = bash(`read; ${noise}; echo first ready; ${noise}; echo second ready; sleep 40`)
  await using handle = spawn({ argv, stdio: { stdin: 'pipe', stdout: { maxBytes: 99 } } })
  const ready = handle.waitFor({ output: /.*ready/, timeoutMs: waitMs })
  handle.stdin.end()
  expect((await ready).match).toEqual(['first ready'])
})

test('a wait that fails says that its pattern was too slow for a line', async () => {
  const handle = spawn({ argv: ['echo', 'x'.repeat(60)], stdio: { stdout: { maxBytes: 99 } } })
  await expect(handle.waitFor({ output: /(x+)+y/ })).rejects.toThrow(
    'the pattern was too slow for some lines',
  )
})

test('a server that came up while the host was blocked is ready', async () => {
  const cwd = scratch()
  const code = `require('node:http').createServer((_, response) => response.end())
    .listen(0, '127.0.0.1', () => require('node:fs').writeFileSync('up', '')); setTimeout(process.exit, 30_000)`
  await using server = spawn({ argv: [process.execPath, '-e', code], cwd })
  const waits = [{ port: true }, { http: '/' }].map((ready) => server.waitFor({ ...ready, timeoutMs: 10 }))
  execFileSync('sh', ['-c', 'until [ -e up ]; do sleep 0.01; done; sleep 0.2'], { cwd, timeout: waitMs })
  const [{ port }] = await server.ports()
  expect(await Promise.all(waits)).toEqual([{ port }, { port }])
})

test('a poll that until has ended has the text that matched, even as the job ends', async () => {
  await using jobs = createJobs()
  for (let round = 0; round < 30; round++) {
    const id = jobs.start('me', { argv: ['echo', 'done'], plain: true })
    await (await jobs.get('me', id)).waitForExit()
    expect((await jobs.poll('me', id, { until: 'done', waitMs })).stdout).toBe('done\n')
  }
})

test('a spinner that is wider than its terminal erases no line above it', async () => {
  await using jobs = createJobs()
  const output = `warning 1\nwarning 2\n${`${'x'.repeat(100)}\r${ESC}[K${ESC}[A${ESC}[K`.repeat(10)}done\n`
  const id = jobs.start('me', { argv: ['printf', '%s', output], terminal: true, plain: true })
  expect((await jobs.poll('me', id, { waitMs })).stdout).toBe('warning 1\nwarning 2\ndone\n')
})

test.for([{ scrollback: 9 }, { screen: { scrollback: 9 } }])(
  "a job's terminal keeps history with %j",
  async (settings) => {
    await using jobs = createJobs()
    const terminal = await jobs.get(
      'me',
      jobs.start('me', { argv: ['seq', '3'], terminal: { rows: 2, ...settings } }),
    )
    await terminal.done
    expect(await terminal.screen()).toMatchObject({ history: ['1', '2'], lines: ['3', ''] })
  },
)

test("a poll does not take the start of a job's output from a UI", async () => {
  await using jobs = createJobs()
  const id = jobs.start('me', { argv: bash('echo first; read; seq 200000; echo END; sleep 30'), stdin: true })
  const handle = await jobs.get('me', id)
  await jobs.poll('me', id, { until: 'first', waitMs })
  await jobs.write('me', id, '\n')
  await jobs.poll('me', id, { until: 'END', waitMs })
  expect(handle.collected.stdout.snapshot().text).toMatch(/^first\n1\n2\n[^]*bytes omitted[^]*\nEND\n$/)
  expect((await handle.waitFor({ output: 'first' })).match).toEqual(['first'])
})

test('a tab that is pasted into bash asks for no completion', async () => {
  const cwd = scratch()
  const spec = { cwd, env: { HOME: cwd, PS1: 'ready> ' }, screen: true, collect: { maxBytes: 9999 } }
  await using shell = await spawnTerminal({ argv: ['bash', '--norc', '-i'], ...spec, timeoutMs: waitMs })
  await shell.waitFor({ output: 'ready> ' })
  await shell.paste("cat >Makefile <<'END'\nall:\n\techo hi\nEND")
  await shell.write('\rexit\r')
  await shell.done
  expect(readFileSync(`${cwd}/Makefile`, 'utf8')).toBe('all:\n\techo hi\n')
})
