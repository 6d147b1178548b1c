// `terminal.text()`: the history and the screen, with wrapped lines joined.

import fc from 'fast-check'
import { spawnTerminal } from 'spawnkeep'
import { expect, test } from 'vitest'
import { failureOf } from '../support/index.ts'
import { remoteRuntime } from '../support/sessions.ts'

test('any lines come back whole, at any size, also from a far side', async () => {
  const runtime = remoteRuntime()
  const line = fc.string({ unit: fc.constantFrom('a', 'b', ' ', 'é', '日'), maxLength: 30 })
  const side = fc.integer({ min: 2, max: 12 })
  const property = fc.asyncProperty(fc.array(line), side, side, async (lines, rows, cols) => {
    const text = lines.join('\n')
    const argv = ['printf', '%s\\n', text]
    const terminal = await runtime.spawnTerminal({ argv, rows, cols, screen: { scrollback: 1000 } })
    await terminal.done
    expect(await terminal.text()).toBe(text.replace(/ +$/gm, '').replace(/\n+$/, ''))
  })
  await fc.assert(property, { seed: 31, numRuns: 40 })
})

test('it shows what is left after redraws and a resize, while the program runs', async () => {
  const script = String.raw`printf '10%%\r\033[Kdone, and a long tail\nready'; sleep 40`
  await using terminal = await spawnTerminal({
    argv: ['sh', '-c', script],
    cols: 8,
    screen: true,
    collect: { maxBytes: 99 },
    graceMs: 0,
  })
  await terminal.waitFor({ output: 'ready' })
  await terminal.resize({ rows: 24, cols: 5 })
  expect(await terminal.text()).toBe('done, and a long tail\nready')
})

test('it needs a screen', async () => {
  await using terminal = await spawnTerminal({ argv: ['true'] })
  expect((await failureOf(terminal.text())).message).toContain('no screen')
})
