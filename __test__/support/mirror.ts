// One server on the loopback that stands in for the registries of npm, PyPI and crates.io.

import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { basename, dirname } from 'node:path'
import { folderWith } from './confinement.ts'

const hash = (kind, bytes, encoding) => createHash(kind).update(bytes).digest(encoding)

function archive(folder, name) {
  const args = ['cz', '--hard-dereference', `--transform=s,^${basename(folder)},${name},`, basename(folder)]
  return execFileSync('tar', args, { cwd: dirname(folder), maxBuffer: 1 << 28 })
}

/** Each registry has the packages `old` and `fresh`, which give their names. npm also has those in `folders`. */
export async function startMirror(folders) {
  const pages = new Map()
  const server = createServer(({ url }, reply) => {
    const page = pages.get(decodeURIComponent(url))
    reply
      .writeHead(page ? 200 : 404, { 'content-type': url.endsWith('/') ? 'text/html' : 'application/json' })
      .end(page)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  const origin = `http://127.0.0.1:${port}`

  function addToNpm(folder) {
    const manifest = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'))
    const { name, version } = manifest
    const [path, bytes] = [`/npm/${name}/-/${basename(name)}-${version}.tgz`, archive(folder, 'package')]
    const dist = {
      tarball: origin + path,
      shasum: hash('sha1', bytes, 'hex'),
      integrity: `sha512-${hash('sha512', bytes, 'base64')}`,
    }
    const release = { ...manifest, dependencies: undefined, dist }
    const time = { [version]: '2020-01-01T00:00:00Z', modified: '2020-01-01T00:00:00Z' }
    pages.set(path, bytes).set(`/npm/${name}/${version}`, JSON.stringify(release))
    pages.set(
      `/npm/${name}`,
      JSON.stringify({ name, 'dist-tags': { latest: version }, versions: { [version]: release }, time }),
    )
  }

  function addToPyPI(name) {
    const [info, wheel] = [`${name}-1.0.dist-info`, `${name}-1.0-py3-none-any.whl`]
    const cwd = folderWith({
      [`${name}.py`]: `word = '${name}'`,
      [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: 1.0\n`,
      [`${info}/WHEEL`]: 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
      [`${info}/RECORD`]: `${name}.py,,\n`,
    })
    execFileSync('/usr/bin/python3', ['-m', 'zipfile', '-c', wheel, `${name}.py`, info], { cwd })
    pages
      .set(`/pypi/${name}/`, `<a href="/${wheel}">${wheel}</a>`)
      .set(`/${wheel}`, readFileSync(`${cwd}/${wheel}`))
  }

  function addToCrates(name) {
    const folder = folderWith({
      'Cargo.toml': `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n`,
      'src/lib.rs': `pub const WORD: &str = "${name}";`,
    })
    const bytes = archive(folder, `${name}-1.0.0`)
    const shelf = name.length === 3 ? `3/${name[0]}` : `${name.slice(0, 2)}/${name.slice(2, 4)}`
    pages.set(
      `/crates/${shelf}/${name}`,
      JSON.stringify({ name, vers: '1.0.0', deps: [], features: {}, cksum: hash('sha256', bytes, 'hex') }),
    )
    pages
      .set(`/crate/${name}/1.0.0/download`, bytes)
      .set('/crates/config.json', JSON.stringify({ dl: `${origin}/crate` }))
  }

  for (const name of ['old', 'fresh']) {
    addToNpm(
      folderWith({
        'package.json': JSON.stringify({ name, version: '1.0.0' }),
        'index.js': `module.exports = '${name}'`,
      }),
    )
    addToPyPI(name)
    addToCrates(name)
  }
  for (const folder of folders) addToNpm(folder)
  return { port, origin, close: () => (server.closeAllConnections(), server.close()) }
}
