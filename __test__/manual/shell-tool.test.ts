// The example that a harness would copy, driven as a model would drive it.

import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { capabilities } from 'spawnkeep'
import { expect, onTestFinished, test } from 'vitest'
import { shellTool } from '../../examples/shell-tool.mjs'
import { folderWith, git, serve, workspace } from '../support/confinement.ts'
import { livingIn, ownRuntime, scratch } from '../support/index.ts'
import { remoteRuntime } from '../support/sessions.ts'

const { confine: canEnforce } = await capabilities()
const waitMs = 25_000
const jobIn = (text) => /as job (\w+)\]$/.exec(text)?.[1] ?? expect.unreachable(text)

function open(runtime, options) {
  const tool = shellTool('chat', runtime, options)
  onTestFinished(() => tool.close())
  return tool
}

/** Serves a repository, and a package that it needs. A private network has only 127.0.0.1, so this is a stranger to it. */
async function publish() {
  const site = folderWith({
    'package/package.json': '{ "name": "shout", "version": "1.0.0" }',
    'package/index.js': 'module.exports = (text) => text.toUpperCase()',
  })
  execFileSync('tar', ['czf', 'shout.tgz', 'package'], { cwd: site })
  const port = await serve(({ url }, response) => {
    const path = site + url.split('?')[0]
    response.writeHead(existsSync(path) ? 200 : 404).end(existsSync(path) ? readFileSync(path) : '')
  }, '127.0.0.2')
  const url = `http://127.0.0.2:${port}`
  const scripts = { dev: 'node server.js', test: 'node --test' }
  const app = {
    'package.json': JSON.stringify({ name: 'app', scripts, dependencies: { shout: `${url}/shout.tgz` } }),
    'page.js': "module.exports = require('shout')('helo')\n",
    'page.test.js': "require('node:assert').equal(require('./page.js'), 'HELLO')",
    'server.js': `require('node:http').createServer((request, response) => {
      console.log('served ' + request.url)
      response.end(require('./page.js'))
    }).listen(3000, () => console.log('listening'))`,
  }
  git(workspace(folderWith(app, `${site}/app`)), 'update-server-info')
  return `${url}/app/.git`
}

test.runIf(canEnforce.hide)(
  'a real task: clone, install, edit, serve, fetch and test',
  { timeout: 120_000 },
  async () => {
    const [cwd, asked, origin] = [scratch(), [], await publish()]
    const askUser = (domain) => (asked.push(domain), domain === '127.0.0.2')
    const env = { npm_config_update_notifier: 'false', npm_config_audit: 'false' }
    const tool = open(ownRuntime(), { cwd, askUser, env })
    const bash = (command, more) => tool.bash({ command, waitMs: 60_000, ...more })

    const clone = `git clone -q ${origin} app && cd app`
    expect(await bash(clone)).toMatch(
      /refused a connection to 127.0.0.2; the user now allows it.*\n\[exit code 128\]$/,
    )
    expect(await bash(clone)).toMatch(/\[exit code 0\]$/)
    expect(await bash('npm install')).toMatch(/added 1 package[^]*\[exit code 0\]$/)
    expect(await bash('npm test')).toMatch(/HELO[^]*\[exit code 1\]$/)

    expect(await tool.read({ path: 'page.js' })).toContain('helo')
    expect(await tool.edit({ path: 'page.js', old: 'e', text: 'x' })).toContain('exactly once')
    expect(await tool.edit({ path: 'page.js', old: 'helo', text: 'hello' })).toBe('[edited]')
    expect(await bash('git status -s page.js')).toBe(' M page.js\n[exit code 0]')

    const id = jobIn(await bash('npm run dev &', { until: 'listening' }))
    expect(await bash('curl -s localhost:3000/home')).toBe('HELLO\n[exit code 0]')
    expect(await tool.poll({ id, until: 'served', waitMs })).toContain('served /home')
    expect(await bash('npm test')).toMatch(/\[exit code 0\]$/)
    expect(await tool.stop({ id })).toMatch(/\[stopped\]$/)

    for (let count = 0; count < 2; count++)
      expect(await bash('curl -s -o /dev/null http://127.0.0.3/')).toContain(
        '127.0.0.3, and the user does not allow it',
      )
    expect(asked).toEqual(['127.0.0.2', '127.0.0.3'])
    await tool.close()
    expect(livingIn(`${cwd}/app`)).toEqual([])
  },
)

test.runIf(canEnforce.hide).for(['local', 'remote'])(
  'the model is told what is hidden or cut: %s',
  async (where) => {
    const [cwd, told] = [workspace(), []]
    const tellUser = (path) => told.push(basename(path))
    const tool = open(where === 'remote' ? remoteRuntime() : ownRuntime(), { cwd, tellUser })
    expect(await tool.read({ path: '.env' })).toContain('the confinement hides it')
    expect(await tool.write({ path: '.git/config', text: '' })).toContain('EROFS')
    expect(await tool.bash({ command: 'cp .env.example .env.local; mkdir .zed' })).toBe(
      `[${cwd}/.env.local has the name of a secret, so the sandbox now hides it]\n[exit code 0]`,
    )
    expect(await tool.write({ path: '.mcp.json', text: '{}' })).toBe('[written]')
    expect(await tool.write({ path: '.envrc', text: 'A=1' })).toContain('.envrc has the name of a secret')
    expect(told).toEqual(['.env.local', '.zed', '.mcp.json', '.envrc'])

    await tool.write({ path: 'line', text: `a${'é'.repeat(9000)}` })
    expect(await tool.read({ path: 'line' })).toMatch(/^aé+\[more follows from offset 15999\]$/)

    const long = await tool.bash({ command: 'seq 99999' })
    const [, path] = /bytes omitted[^]*\[the whole output is in (.*)\]/.exec(long)
    expect(long.length).toBeLessThan(17_000)
    expect(await tool.bash({ command: `sed -n 50000p ${path}` })).toBe('50000\n[exit code 0]')
    const [, last, offset] = /(\d+)\n\[more follows from offset (\d+)\]$/.exec(await tool.read({ path }))
    expect(parseInt(await tool.read({ path, offset: Number(offset) }))).toBe(Number(last) + 1)
  },
)

test.runIf(canEnforce.hide)("the harness's own policy is kept beside the domains", async () => {
  const port = await serve((_, response) => response.end('local'))
  const policy = { git: 'commit', network: { hostPorts: [port] } }
  const tool = open(ownRuntime(), { cwd: workspace(), policy })
  expect(await tool.bash({ command: `git branch new && curl -s 127.0.0.1:${port}` })).toBe(
    'local\n[exit code 0]',
  )
})

test('each call can be polled, typed to and stopped, and says how it ended', async () => {
  const cwd = scratch()
  const tool = open(undefined, { cwd, confine: undefined, graceMs: 50 })
  const bash = (command, more) => tool.bash({ command, ...more })
  expect(await bash("printf '10%%\\r\\e[32mdone\\e[0m\\n'; echo oops >&2; exit 2")).toBe(
    'done\noops\n[exit code 2]',
  )
  expect(await bash('ulimit -c 0; kill -SEGV $$')).toBe('[killed by SIGSEGV]')
  expect(await tool.write({ path: 'a/b/file', text: 'text' })).toBe('[written]')
  await bash('cd a')
  expect(await bash('cat file', { cwd: 'b' })).toBe('text\n[exit code 0]')
  expect(await bash('true', { cwd: 'none' })).toMatch(/^\[failed: cwd: /)

  expect(await bash('cat')).toBe('[exit code 0]')
  expect(await tool.write({ path: '~/notes', text: '' })).toMatch(/^\[failed: only a shell/)
  const piped = jobIn(await bash('read word; echo "got $word"; sleep 40', { stdin: true, waitMs: 0 }))
  expect(await tool.type({ id: piped, text: 'it\n', until: 'got', waitMs })).toMatch(
    /^got it\n\[still running/,
  )
  expect([await tool.stop({ id: piped }), livingIn(`${cwd}/a`)]).toEqual(['[stopped]', []])
  expect(await tool.poll({ id: piped })).toMatch(/^\[failed: /)

  const asking = await bash('read -p "Name? " name', { terminal: true })
  expect(asking).toMatch(/^Name\?\n\[waiting for input/)
  expect(await tool.type({ id: jobIn(asking), text: 'Ada\r', waitMs })).toMatch(/\[exit code 0\]$/)
  expect(await bash('echo $name; rm -r ../a')).toBe('Ada\n[exit code 0]')
  expect(await bash('touch never')).toBe(`[not run: ${cwd}/a has gone, and the directory is now ${cwd}]`)
})
