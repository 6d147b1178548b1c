// The comments that an editor shows for the public types.

import { execFile } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { repository, scratch, write } from '../support/index.ts'

const read = (path) => readFileSync(repository + path, 'utf8')
const FILES = ['index.d.ts', ...readdirSync(`${repository}types`).map((name) => `types/${name}`)]

/** The parts of other packages' types that ours repeat. */
const FOREIGN = /^(export )?interface E2b(StreamOptions|Command|Sandbox) \{\n[^]*?^\}/gm

/** Each exported name, and each member of one, with the comment before it. */
function declarations(file) {
  const DECLARATION =
    /(?<comment>\/\*\*(?:(?!\*\/)[^])*\*\/\n)?^(?:export (?:default |declare )?(?<kind>interface|type|class|const|function) |  (?:readonly )?(?=[a-z]\w*\??[:(<]))(?<name>\w+)(?<call>[(<]|: .*Runtime\[)?/gm
  const text = read(file)
    .replace(FOREIGN, '')
    .replace(/^(export declare function \w+\()\n[^]*?^\)/gm, '$1)')
  return [...text.matchAll(DECLARATION)].map(({ groups: { comment = '', kind, name, call } }) => ({
    name,
    comment,
    isFunction: kind === 'function' || (kind !== 'interface' && kind !== 'type' && call !== undefined),
  }))
}

test.for(FILES)(
  'every name in %s has a comment, and every function an example and what it throws',
  (file) => {
    // The harness calls the plugin's methods, and its own types describe them.
    const needsExamples = file !== 'types/dsh.d.mts'
    const isComplete = ({ comment, isFunction }) =>
      isFunction && needsExamples
        ? comment.includes('@example') && comment.includes('@throws')
        : comment !== ''
    expect(
      declarations(file)
        .filter((each) => !isComplete(each))
        .map(({ name }) => name),
    ).toEqual([])
  },
)

test('the examples compile', async () => {
  const examples = FILES.flatMap((file) => [...read(file).matchAll(/@example\n([^]*?)\n *\*(?:\/| @)/g)])
  expect(examples.length).toBeGreaterThan(50)
  const names = async (entry) => Object.keys(await import(entry)).filter((name) => name !== 'default')
  const source = `
    import type * as sk from 'spawnkeep'
    import type { E2bSandbox } from 'spawnkeep/remote'
    import { ${await names('spawnkeep')} } from 'spawnkeep'
    import { ${await names('spawnkeep/remote')} } from 'spawnkeep/remote'
    declare const handle: sk.Handle, terminal: sk.Terminal, reader: sk.OutputReader, runtime: sk.Runtime, jobs: sk.Jobs
    declare const shell: sk.Shell, session: sk.ShellSession, child: sk.ChildProcess, sandbox: E2bSandbox
    declare const files: Awaited<ReturnType<typeof createFiles>>, id: string, owner: string, root: string
    ${examples.map(([, code]) => `{\n${code.replace(/^ *\* ?/gm, '')}\n}`).join('\n')}`
  const cwd = scratch()
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'nodenext',
    target: 'esnext',
    types: ['node'],
    typeRoots: [`${repository}node_modules/@types`],
    skipLibCheck: true,
  }
  write(cwd, 'examples.mts', source)
  write(cwd, 'tsconfig.json', JSON.stringify({ compilerOptions }))
  const compiled = promisify(execFile)(`${repository}node_modules/.bin/tsc`, { cwd })
  expect(await compiled.catch(({ stdout, message }) => stdout || message)).toEqual({ stdout: '', stderr: '' })
})

test("ErrorCode has each of spawnkeep's own codes", () => {
  const own = [
    .../export type ErrorCode = .*/
      .exec(read('ts/protocol/wire.ts'))[0]
      .matchAll(/"(?!ERR_INVALID|ERR_OUT)(\w+)"/g),
  ]
  expect(own.length).toBeGreaterThan(9)
  expect(
    own.map(([, code]) => code).filter((code) => !read('types/errors.d.ts').includes(`| '${code}'`)),
  ).toEqual([])
})
