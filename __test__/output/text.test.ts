import { mkdirSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { nonInteractiveEnv, plainText, run, spawnTerminal } from 'spawnkeep'
import { expect, test } from 'vitest'
import { bash, ownRuntime, scratch, write } from '../support/index.ts'

const ESC = '\u001B'
const PLAIN = {
  CI: undefined,
  NO_COLOR: undefined,
  FORCE_COLOR: undefined,
  CARGO_TARGET_DIR: undefined,
  CARGO_TERM_COLOR: undefined,
}
const GIT =
  'git init -q . && git config user.name test && git config user.email test@example.com && seq 99 >a && git add a && git commit -qm first'

async function onTerminal(argv, spec) {
  const terminal = await spawnTerminal({ argv, timeoutMs: 25_000, ...spec, env: { ...PLAIN, ...spec?.env } })
  return text(terminal.output)
}

test.for([
  ['colours', `${ESC}[1;38;5;208mwarm${ESC}[0m`, 'warm'],
  ['a link and a title', `${ESC}]0;title\u0007${ESC}]8;;file:///a${ESC}\\name${ESC}]8;;${ESC}\\`, 'name'],
  ['CRLF', 'a\r\nb\r\n', 'a\nb\n'],
  ['an overwrite', 'abcdef\rXY', 'XYcdef'],
  ['an erasure', `10% of 100\r${ESC}[Kdone`, 'done'],
  ['backspaces', 'N\bNA\bA _\bx', 'NA x'],
  ['characters and tabs', 'é\t😀\b€\u0007', 'é\t€'],
  ['a sequence that was cut', `a${ESC}]0;cut\nb${ESC}[3`, 'a\nb'],
  ['a redraw of several lines', `a 1\nb 1\n${ESC}[2Aa 2\nb 2\n`, 'a 2\nb 2\n'],
  ['names that NUL separates', 'a.txt\0b.txt', 'a.txt\nb.txt'],
  ['wide characters over narrow ones', 'working...\r処理完了！\n', '処理完了！\n'],
  ['fields that controls separate', '12\u001F34\u000156', '12␟34␁56'],
  ['invalid UTF-8', Buffer.from([97, 0xff, 0xe2, 0x82, 98]), 'a\uFFFD\uFFFDb'],
])('plainText resolves %s', ([, input, expected]) => {
  expect(plainText(input)).toBe(expected)
})

test('inputs that are quadratic for a naive method are not here', () => {
  const count = 1_000_000
  const long = 'x'.repeat(count)
  expect(plainText(long + '\ry'.repeat(count))).toHaveLength(count)
  expect(plainText(long + `${ESC}[2Ky`.repeat(count))).toBe('y')
  expect(plainText(long + '\b'.repeat(2 * count))).toHaveLength(count)
  expect(plainText(long + `\n${ESC}[Ay`.repeat(count))).toHaveLength(count + 1)
  expect(plainText(`${ESC}]`.repeat(count))).toBe('')
})

test('a text that no string could hold is refused, with the limit', () => {
  expect(() => plainText(`${ESC}[999Cx`.repeat(2_200_000))).toThrow(
    expect.objectContaining({ name: 'RangeError', message: expect.stringContaining('536870888 bytes') }),
  )
})

test("nonInteractiveEnv removes FORCE_COLOR, any value of which makes Python's Rich see a terminal", async () => {
  const runtime = ownRuntime({ defaults: { env: { FORCE_COLOR: '1' } } })
  const { stdout } = await runtime.run({
    argv: bash('echo ${FORCE_COLOR-unset}'),
    env: { ...nonInteractiveEnv },
  })
  expect(stdout).toBe('unset\n')
})

test("git's colours, and a progress bar", async () => {
  const raw = await onTerminal(
    bash(`${GIT} && git --no-pager log --format='%C(red)%s' && git clone --no-local . copy`),
    { cwd: scratch() },
  )
  expect(raw).toMatch(/\[31m[^]*%.*\r[^\n]/)
  expect(plainText(raw)).toMatch(
    /^first\nCloning into 'copy'...\n[^]*\nReceiving objects: 100% \(3\/3\).* done\.\s*(remote: Total .*\s*)?$/,
  )
  expect(plainText(raw)).not.toContain(' 33%')
})

test("cargo's status lines", async () => {
  const cwd = scratch()
  mkdirSync(`${cwd}/src`)
  write(cwd, 'Cargo.toml', '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n')
  write(cwd, 'src/lib.rs', '')
  const raw = await onTerminal(['cargo', 'check', '--offline'], { cwd })
  expect(raw).toContain(ESC)
  expect(plainText(raw)).toMatch(/^ +Checking demo v0\.1\.0 \(.*\) *\n +Finished .*\n$/)
})

test("npm's spinner", async () => {
  const cwd = scratch()
  write(cwd, 'package.json', '{}')
  const raw = await onTerminal(
    ['npm', 'install', '--offline', '--no-audit', '--no-fund', '--no-update-notifier', '--progress'],
    { cwd },
  )
  expect(raw).toContain(ESC)
  expect(plainText(raw).trim()).toMatch(/^up to date in \S+$/)
})

test('with nonInteractiveEnv, git neither pages, edits, colours nor prompts', async () => {
  const cwd = scratch()
  await run({ argv: bash(GIT), cwd })
  const script =
    'git commit -q --amend; git show; printf "protocol=https\\nhost=example.invalid\\n" | git -c credential.helper= credential fill'
  const output = await onTerminal(bash(script), { cwd, env: nonInteractiveEnv })
  expect(output).toMatch(/\+99\r\n.*terminal prompts disabled/)
  expect(output).not.toContain(ESC)
})
