// `Files` beside `node:fs/promises`: both get the same random operations, each in a folder of its own.

import { execFileSync } from 'node:child_process'
import { linkSync, mkdirSync, symlinkSync } from 'node:fs'
import fs from 'node:fs/promises'
import { buffer } from 'node:stream/consumers'
import fc from 'fast-check'
import { expect } from 'vitest'
import { digest, scratch, write } from '../support/index.ts'

const ODD_NAMES = ['-rf', 'two words', 'line\nbreak', '$(exit 1)', '日本語', 'x'.repeat(300)]
const NAMES = ['a', 'b', 'file', 'folder', 'twin', 'to-file', 'to-folder', 'to-nothing', 'loop']

function furnish(root) {
  mkdirSync(`${root}/folder`, { recursive: true })
  write(root, 'file', 'at first', 0o640)
  write(root, 'folder/a', 'inside', 0o755)
  linkSync(`${root}/folder/a`, `${root}/twin`)
  const links = { 'to-file': 'file', 'to-folder': 'folder', 'to-nothing': 'b', loop: 'loop' }
  for (const [name, target] of Object.entries(links)) symlinkSync(target, `${root}/${name}`)
  return root
}

const name = fc.oneof({ arbitrary: fc.constantFrom(...NAMES), weight: 5 }, fc.constantFrom(...ODD_NAMES))
const path = fc.oneof(
  { arbitrary: name, weight: 4 },
  {
    arbitrary: fc
      .tuple(fc.constantFrom('a', 'folder', 'to-folder', 'file'), name)
      .map((parts) => parts.join('/')),
    weight: 3,
  },
  fc.constantFrom('a/b/a', 'folder/../file', './b', 'folder/', 'a/'),
)
const data = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.nat(700_000).map((length) => Buffer.alloc(length, `${length}`)),
)
const operation = fc.oneof(
  fc.tuple(fc.constantFrom('readFile', 'stat', 'readdir'), path),
  fc.tuple(fc.constant('readFile'), path, fc.constant('utf8')),
  fc.tuple(fc.constant('range'), path, fc.nat(12), fc.nat(300_000)),
  fc.tuple(fc.constant('writeFile'), path, data),
  fc.tuple(fc.constant('pour'), path, fc.array(data, { maxLength: 3 })),
  fc.tuple(fc.constant('mkdir'), path, fc.record({ recursive: fc.boolean() })),
  fc.tuple(fc.constant('rename'), path, path),
  fc.tuple(fc.constant('rm'), path, fc.record({ recursive: fc.boolean(), force: fc.boolean() })),
)

const typeOf = (found) =>
  found.isFile() ? 'file' : found.isDirectory() ? 'directory' : found.isSymbolicLink() ? 'symlink' : 'other'

/** Node's own functions, with the results in the form that `Files` gives. */
const NODE = {
  ...fs,
  createReadStream: async (file, range) => (await fs.open(file)).createReadStream(range),
  mkdir: async (...args) => void (await fs.mkdir(...args)),
  stat: (file) =>
    fs.stat(file).then((found) => ({ type: typeOf(found), size: found.size, mode: found.mode })),
  readdir: async (folder) =>
    (await fs.readdir(folder, { withFileTypes: true })).map((entry) => ({
      name: entry.name,
      type: typeOf(entry),
    })),
}

async function perform(files, root, [method, relative, ...rest]) {
  const at = `${root}/${relative}`
  const special = {
    range: async (start, more) => buffer(await files.createReadStream(at, { start, end: start + more })),
    pour: (pieces) =>
      files.writeFile(
        at,
        (async function* () {
          yield* pieces
        })(),
      ),
    rename: (to) => files.rename(at, `${root}/${to}`),
    stat: async () => {
      const { type, size, mode } = await files.stat(at)
      return { type, mode, size: type === 'file' && size }
    },
  }
  try {
    const value = await (special[method] ? special[method](...rest) : files[method](at, ...rest))
    return { value: Buffer.isBuffer(value) ? digest(value) : value }
  } catch ({ code, path: atFault = at }) {
    // Node gives no path if it fails in a read.
    return { code, path: atFault.replace(root, '') }
  }
}

const contentsOf = (cwd) =>
  execFileSync(
    'sh',
    ['-c', "find . -printf '%p %y %m %n %l\\n' | sort; find . -type f -exec cksum {} + | sort"],
    {
      cwd,
      encoding: 'utf8',
    },
  )

/** `open` gives the files that are to work in a folder. */
export async function compareFiles(open, { seed, numRuns }) {
  const parent = scratch()
  await using files = await open(parent)
  let count = 0
  const property = fc.asyncProperty(
    fc.array(operation, { minLength: 10, maxLength: 30 }),
    async (operations) => {
      const [ours, theirs] = ['ours', 'theirs'].map((side) => furnish(`${parent}/${side}-${count++}`))
      for (const each of operations) {
        const answers = await Promise.all([perform(files, ours, each), perform(NODE, theirs, each)])
        expect(answers[0], each.slice(0, 2).join(' ')).toEqual(answers[1])
      }
      expect(contentsOf(ours)).toBe(contentsOf(theirs))
      await Promise.all([ours, theirs].map((root) => fs.rm(root, { recursive: true })))
    },
  )
  await fc.assert(property, { seed, numRuns: Number(process.env.SPAWNKEEP_TEST_RUNS ?? numRuns) })
}
