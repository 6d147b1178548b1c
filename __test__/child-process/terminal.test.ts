// A host in a real pseudo-terminal, under an interactive shell, with children that inherit it.

import { existsSync } from 'node:fs'
import { spawnTerminal } from 'spawnkeep'
import { describe, expect, onTestFinished, test } from 'vitest'
import { emptied, eventually, livingIn, scratch, seen, sleepersIn, stat, write } from '../support/index.ts'

const WAYS = {
  "Node's own spawn": "(await import('node:child_process')).spawn(file, args, { cwd, stdio: 'inherit' })",
  spawn: "sk.spawn(file, args, { cwd, stdio: 'inherit' })",
  spawnSync: "sk.spawnSync(file, args, { cwd, stdio: 'inherit' })",
  "the seam's stdin: 'inherit'":
    "sk.spawn({ argv: [file, ...args], cwd, stdio: { stdin: 'inherit', stdout: 'inherit', stderr: 'inherit' } })",
}

describe.for(Object.entries(WAYS))('%s', ([, start]) => {
  async function launch(...argv) {
    const [home, cwd] = [scratch(), scratch()]
    write(
      home,
      'host.mjs',
      `import sk from 'spawnkeep'; const cwd = '${cwd}', [file, ...args] = ${JSON.stringify(argv)}; ${start}`,
    )
    const env = { PS1: 'status=$?> ', HISTFILE: '' }
    const terminal = await spawnTerminal({
      argv: ['bash', '--norc', '-i'],
      cwd: home,
      env,
      collect: { maxBytes: 99_999 },
      timeoutMs: 25_000,
    })
    onTestFinished(() => terminal.terminate())
    await seen(terminal.collected, '> ')
    const { nextOffset } = terminal.collected.readFrom(0)
    await terminal.write(`${process.execPath} host.mjs\n`)
    return { cwd, terminal, shows: (pattern) => seen(terminal.collected, pattern, nextOffset) }
  }

  test('/dev/tty works', async () => {
    const { terminal, shows } = await launch(
      'bash',
      '-c',
      'read -p "name? " x </dev/tty; echo "hello $x" >/dev/tty',
    )
    await shows('name? ')
    await terminal.write('you\n')
    expect(await shows('status=0')).toContain('hello you')
  })

  test("Ctrl-C reaches both, and the child's own cleanup runs to its end", async () => {
    const { cwd, terminal, shows } = await launch(
      'bash',
      '-c',
      "trap 'sleep .3 && : >cleaned; exit' INT; sleep 20",
    )
    await sleepersIn(cwd, 1)
    await terminal.write('\u0003')
    await shows('status=130')
    await emptied(cwd)
    expect(existsSync(`${cwd}/cleaned`)).toBe(true)
  })

  test('Ctrl-Z stops both, and fg resumes them', async () => {
    const { cwd, terminal, shows } = await launch('bash', '-c', 'echo up; read x; echo "got $x"')
    await shows('up\r')
    const [{ pid }] = livingIn(cwd)
    await terminal.write('\u001A')
    await shows('status=148')
    await eventually(() => expect(stat(pid).state).toBe('T'))
    await terminal.write('fg\n')
    await eventually(() => expect(stat(pid).state).toBe('S'))
    await terminal.write('it\n')
    expect(await shows('status=0')).toContain('got it')
  })

  test('a full-screen program gets keys and resizes', async () => {
    const program = `import curses
def main(screen):
    while True:
        screen.clear(); screen.addstr(0, 0, 'size=%dx%d.' % screen.getmaxyx()); screen.refresh()
        if screen.getch() == ord('q'): return
curses.wrapper(main)`
    const { terminal, shows } = await launch('python3', '-c', program)
    await shows('size=24x80.')
    await eventually(async () => expect((await terminal.inspectForeground()).inputWaiting).toBe(true))
    await terminal.resize({ rows: 40, cols: 120 })
    await shows('size=40x120.')
    await terminal.write('q')
    expect(await shows('status=0')).toContain('\u001B[?1049l')
  })
})
