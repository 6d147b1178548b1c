// The `child_process` functions on Bun and on Deno.

import { once } from 'node:events'
import { mkdirSync, readFileSync } from 'node:fs'
import { isDeepStrictEqual } from 'node:util'
import { describe, expect, test } from 'vitest'
import {
  bun,
  deno,
  emptied,
  inHost,
  livingIn,
  repository,
  scratch,
  sleepersIn,
  stage,
  startHost,
  write,
} from '../support/index.ts'

const scenarios = readFileSync(`${repository}__test__/fixtures/scenarios.mjs`, 'utf8')
const REGISTER = `${stage}/node_modules/spawnkeep/dist/register.cjs`
const PARENT = 'cat /proc/$PPID/comm'
const KEEPER = 'spawnkeep-keep\n'
const STUBBORN = "trap '' TERM; setsid sleep 40 & sleep 40"
const denoEnv = { DENO_NO_UPDATE_CHECK: '1', NO_COLOR: '1', DENO_DIR: `${stage}/deno` }

const denoFlags = (...permissions) => ['run', '--node-modules-dir=manual', ...permissions]

/** `broken` lists the scenarios that the runtime's own module cannot finish. */
const RUNTIMES = [
  { name: 'Bun', path: bun, flags: [], broken: ["another child's output", 'script without #!'] },
  {
    name: 'Deno',
    path: deno,
    flags: denoFlags('-A'),
    env: denoEnv,
    // About one in a hundred of Deno's own children never exits after it has been passed a handle.
    broken: ['death by a real-time signal', 'handle passing'],
  },
].filter(({ path }) => path)

/** The runtime's own result, with Node's value in each place where `actual` has Node's. */
function allowingNode(own, node, actual) {
  if (isDeepStrictEqual(actual, node)) return node
  if (![own, actual].every((value) => typeof value === 'object' && value !== null)) return own
  const merged = Array.isArray(own) ? [] : {}
  for (const key of Object.keys(own)) merged[key] = allowingNode(own[key], node?.[key], actual[key])
  return merged
}

describe.for(RUNTIMES)('on $name', ({ name, path, flags, env, broken }) => {
  const host = { path, flags, env }
  const preloaded = { ...host, flags: [...flags, name === 'Bun' ? '--preload' : '--require', REGISTER] }

  /** What a script prints. It must not warn. */
  async function quietly(script, options = host) {
    const { stdout, ...rest } = await startHost(script, options).ended
    expect(rest).toEqual({ code: 0, signal: null, stderr: '' })
    return JSON.parse(stdout)
  }

  test("each scenario gives the runtime's own result, or Node's", { timeout: 120_000 }, async () => {
    const under = (options, ...args) => inHost(scenarios, { ...options, args, prelude: '' })
    const node = await under({}, 'node:child_process')
    const own = await under(host, 'node:child_process', ...broken)
    for (const scenario of broken) own[scenario] = node[scenario]
    expect(Object.keys(own).length).toBeGreaterThan(30)
    for (const actual of [await under(host, 'spawnkeep'), await under(preloaded, 'node:child_process')])
      expect(actual).toEqual(allowingNode(own, node, actual))
  })

  test.for([
    ['the import', { ...host, prelude: "import * as cp from 'spawnkeep'" }],
    ['a preloaded register', { ...preloaded, prelude: "import * as cp from 'node:child_process'" }],
    [
      'a first import of register',
      { ...host, prelude: "import 'spawnkeep/register'; import * as cp from 'node:child_process'" },
    ],
  ])('every function starts its child under a keeper, through %s', async ([, options]) => {
    const reporter = write(
      scratch(),
      'parent.cjs',
      "process.send(require('node:fs').readFileSync(`/proc/${process.ppid}/comm`, 'utf8'), () => process.disconnect())",
    )
    const parents = await quietly(
      `
      import { once } from 'node:events'
      import { text } from 'node:stream/consumers'
      import { promisify } from 'node:util'
        const args = ['-c', '${PARENT}']
        const byHand = new cp.ChildProcess()
        byHand.spawn({ file: '/bin/sh', args: ['sh', ...args], stdio: 'pipe' })
        console.log(JSON.stringify([
          await text(byHand.stdout),
          await text(cp.spawn('sh', args).stdout),
          (await promisify(cp.exec)(args[1])).stdout,
          (await promisify(cp.execFile)('sh', args)).stdout,
          (await once(cp.fork('${reporter}', { execArgv: [] }), 'message'))[0],
          String(cp.spawnSync('sh', args).stdout),
          String(cp.execSync(args[1])),
          String(cp.execFileSync('sh', args)),
        ]))`,
      options,
    )
    expect(parents).toEqual(Array(8).fill(KEEPER))
  })

  test("the runtime's own functions are left alone", async () => {
    const parents = await quietly(`
      import { execSync, spawn } from 'node:child_process'
      import { text } from 'node:stream/consumers'
      const ours = String(sk.execSync('${PARENT}'))
      console.log(JSON.stringify([ours, String(execSync('${PARENT}')), await text(spawn('sh', ['-c', '${PARENT}']).stdout)]))`)
    expect(parents.map((parent) => parent === KEEPER)).toEqual([true, false, false])
  })

  test('terminate, kill and every limit end the whole tree while the host lives', async () => {
    const cwd = scratch()
    const { line } = startHost(
      `
      import { once } from 'node:events'
      const options = { cwd: '${cwd}', graceMs: 20 }
      const announcing = ${JSON.stringify(`${STUBBORN.replace('&', '& echo 123456;')}`)}
      const ended = async (child, act) => {
        child.on('error', () => {})
        await once(child.stdout, 'data')
        act?.(child)
        return [await child.waitForExit(), (await child.done).signal]
      }
      const controller = new AbortController()
      console.log(JSON.stringify([
        await ended(sk.exec(announcing, options), (child) => child.terminate()),
        await ended(sk.exec(announcing, options), (child) => child.kill('SIGKILL')),
        await ended(sk.exec(announcing, { ...options, signal: controller.signal }), () => controller.abort()),
        await ended(sk.exec(announcing, { ...options, maxBuffer: 3 })),
        await sk.exec(announcing, { ...options, timeout: 300 }).waitForExit(),
        await sk.exec('setsid sleep 40 &', { ...options, timeout: 300 }).waitForExit(),
        await sk.exec('(sleep .1; echo 123456; sleep 40) &', { ...options, maxBuffer: 3 }).waitForExit(),
        ...[{ timeout: 300 }, { maxBuffer: 3 }].map((limit) => sk.spawnSync('sh', ['-c', announcing], { ...options, ...limit }).error.code),
      ]))
      process.stdin.resume()`,
      host,
    )
    expect(JSON.parse(await line())).toEqual([
      ...Array.from({ length: 4 }, () => [true, 'SIGKILL']),
      ...Array(3).fill(true),
      'ETIMEDOUT',
      'ENOBUFS',
    ])
    expect(livingIn(cwd)).toEqual([])
  })

  test('trees end when the host is SIGKILLed', async () => {
    const cwd = scratch()
    const { child } = startHost(
      `const script = ${JSON.stringify(STUBBORN)}, options = { cwd: '${cwd}', graceMs: 20 }
      sk.spawn({ argv: ['sh', '-c', script], ...options }), sk.exec(script, options), sk.execSync(script, options)`,
      host,
    )
    await sleepersIn(cwd, 6)
    child.kill('SIGKILL')
    await emptied(cwd)
  })

  test('an unreferenced child does not hold the host, and ends with it', async () => {
    const cwd = scratch()
    const pid = await quietly(`
      const child = sk.spawn('sleep', ['100'], { cwd: '${cwd}', stdio: 'ignore' })
      child.unref()
      console.log(JSON.stringify(child.pid))`)
    expect(pid).toBeGreaterThan(0)
    await emptied(cwd)
  })

  test('spawn(spec), run and terminals work', async () => {
    const result = await quietly(`
      import { text } from 'node:stream/consumers'
      process.env.LATE = 'set'
      const handle = sk.spawn({ argv: ['bash', '-c', 'cat; head -c 5000000 /dev/zero'], stdio: { stdin: 'pipe' } })
      handle.stdin.end('in')
      const terminal = await sk.spawnTerminal({ argv: ['bash', '-c', 'read x; printf %020000d $x'] })
      await terminal.write('7\\n')
      const { stdout, leftovers } = await sk.run({ argv: ['sh', '-c', 'echo $LATE; sleep 40 >&- 2>&- &'] })
      const { timedOut } = await sk.run({ argv: ['sleep', '40'], timeoutMs: 20 })
      console.log(JSON.stringify([(await text(handle.stdout)).length, (await text(terminal.output)).length, stdout, leftovers.length, timedOut]))`)
    expect(result).toEqual([5_000_002, 20_003, 'set\n', 1, true])
  })

  test('output is exact under backpressure, and input that the child never reads is no error', async () => {
    const result = await quietly(`
      import { once } from 'node:events'
      import { setTimeout } from 'node:timers/promises'
      const cat = sk.spawn('cat')
      const bytes = Buffer.from(Array.from({ length: 1_000_000 }, (_, n) => n).join('\\n'))
      cat.stdin.end(bytes)
      await setTimeout(100)
      const buffered = cat.stdout.readableLength
      const chunks = []
      for await (const chunk of cat.stdout) chunks.push(chunk)
      const deaf = sk.spawn('sleep', ['.1'])
      deaf.stdin.write('unread')
      console.log(JSON.stringify([buffered < 2_000_000, Buffer.concat(chunks).equals(bytes), await once(deaf, 'close')]))`)
    expect(result).toEqual([true, true, [0, null]])
  })

  test('a program that cannot start rejects done, has no tree, and causes no warning', async () => {
    const result = await quietly(`
      const child = sk.spawn('no-such-program')
      console.log(JSON.stringify([await child.done.catch(({ code }) => code), await child.waitForExit(), sk.spawnSync('no-such-program').error.code]))`)
    expect(result).toEqual(['ENOENT', true, 'ENOENT'])
  })

  test('a command can run the runtime itself, with the flags of Node', async () => {
    const result = await quietly(`
      import { text } from 'node:stream/consumers'
      const args = ['-e', 'console.log(process.ppid === Number(process.env.HOST) ? "host" : "keeper")']
      process.env.HOST = String(process.pid)
      console.log(JSON.stringify([await text(sk.spawn(process.execPath, args).stdout), String(sk.execFileSync(process.execPath, args))]))`)
    expect(result).toEqual(['keeper\n', 'keeper\n'])
  })

  test('IPC with a Node child keeps its order, holds early messages, and reports a closed channel', async () => {
    const echo = write(
      scratch(),
      'echo.cjs',
      "process.send('é'); process.on('message', (message) => process.send(message))",
    )
    const result = await quietly(`
      import { once } from 'node:events'
      import { setTimeout } from 'node:timers/promises'
      const child = sk.spawn('${stage}/node', ['${echo}'], { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] })
      for (let n = 0; n < 500; n++) child.send({ n, text: 'é'.repeat(1000) })
      await setTimeout(300)
      const seen = []
      await new Promise((resolve) => child.on('message', (message) => seen.push(message) === 501 && resolve()))
      const events = []
      for (const name of ['disconnect', 'close']) child.on(name, () => events.push(name))
      child.disconnect()
      const late = await new Promise((resolve) => child.send('late', resolve))
      await once(child, 'close')
      const isExact = seen.slice(1).every(({ n, text }, index) => n === index && text === 'é'.repeat(1000))
      console.log(JSON.stringify([seen[0], isExact, late.code, events, child.connected]))`)
    expect(result).toEqual(['é', true, 'ERR_IPC_CHANNEL_CLOSED', ['disconnect', 'close'], false])
  })

  test('sockets and servers pass over IPC to a Node child, and back', async () => {
    const echo = write(
      scratch(),
      'echo.cjs',
      "process.on('message', (message, handle) => process.send(message, handle))",
    )
    const result = await quietly(`
      import { createSocket } from 'node:dgram'
      import { once } from 'node:events'
      import { connect, createServer } from 'node:net'
      import { text } from 'node:stream/consumers'
      const child = sk.spawn('${stage}/node', ['${echo}'], { stdio: [0, 1, 2, 'ipc'] })
      const returned = async (handle) => (child.send('take', handle), (await once(child, 'message'))[1])
      const server = createServer().listen(0, '127.0.0.1')
      const udp = createSocket('udp4').bind(0, '127.0.0.1')
      await Promise.all([once(server, 'listening'), once(udp, 'listening')])
      const ports = [server.address().port, udp.address().port]

      const client = connect(ports[0], '127.0.0.1')
      const socket = await returned((await once(server, 'connection'))[0])
      const address = socket.remoteAddress
      client.write('ping')
      socket.end(\`\${(await once(socket, 'data'))[0]} pong\`)
      const answer = await text(client)

      const copies = [await returned(server), await returned(udp)]
      const refusal = await returned({}).catch(({ code }) => code)
      console.log(JSON.stringify([address, answer, copies.map((copy, index) => copy.address().port === ports[index]), refusal]))
      process.exit()`)
    expect(result).toEqual(['127.0.0.1', 'ping pong', [true, true], 'ERR_INVALID_HANDLE_TYPE'])
  })

  test("a child's last message comes before its exit", async () => {
    const orders = await quietly(`
      import { once } from 'node:events'
      const orders = new Set()
      for (let round = 0; round < 100; round++) {
        const events = []
        const child = sk.spawn('sh', ['-c', 'echo 1 >&3'], { stdio: ['ignore', 'ignore', 'ignore', 'ipc'] })
        for (const name of ['message', 'exit']) child.on(name, () => events.push(name))
        await once(child, 'close')
        orders.add(events.join())
      }
      console.log(JSON.stringify([...orders]))`)
    expect(orders).toEqual(['message,exit'])
  })

  test.for([
    ['process.exit()', 'process.exit()'],
    ['a drained loop', 'children.forEach((child) => child.unref())'],
    ['an uncaught error', "throw new Error('mine')"],
    ...(name === 'Deno' ? [['Deno.exit()', 'Deno.exit()']] : []),
  ])('after %s, the trees are gone by the time that the host is', async ([, ending]) => {
    const cwd = scratch()
    const { child } = startHost(
      `
      import { text } from 'node:stream/consumers'
      const args = ['-c', ${JSON.stringify(STUBBORN)}], options = { cwd: '${cwd}', graceMs: 500 }
      const children = [sk.spawn({ argv: ['sh', ...args], ...options }), sk.spawn('sh', args, { ...options, stdio: 'ignore' })]
      await text(process.stdin)
      ${ending}`,
      host,
    )
    await sleepersIn(cwd, 4)
    child.stdin.end()
    await once(child, 'exit')
    expect(livingIn(cwd)).toEqual([])
  })

  test("serialization: 'advanced' is left to the runtime, with one warning", async () => {
    const { stdout, stderr } = await startHost(
      `
      import { once } from 'node:events'
      if (process.send) process.send(new Date(7), () => process.disconnect())
      else for (let round = 0; round < 2; round++) {
        const child = sk.fork(process.argv[1], { serialization: 'advanced' })
        console.log(String((await once(child, 'message'))[0].getTime()), await child.waitForExit().catch(({ code }) => code))
      }`,
      host,
    ).ended
    expect(stdout).toBe('7 UNSUPPORTED\n'.repeat(2))
    expect(stderr.match(/not contained.*/g)).toEqual([expect.stringContaining("serialization: 'json'")])
  })

  test("a cluster's workers are left to the runtime, with one warning", async () => {
    const { stdout, stderr } = await startHost(
      `
      import cluster from 'node:cluster'
      if (cluster.isWorker) process.send('up', () => process.exit())
      else cluster.fork().on('message', (message) => console.log(message))`,
      { ...host, prelude: "import 'spawnkeep/register'" },
    ).ended
    expect(stdout).toBe('up\n')
    expect(stderr.match(/not contained.*/g)).toEqual([expect.stringContaining('cluster')])
  })
})

test.skipIf(!bun)('Bun.spawnSync itself is not changed by register', async () => {
  const parent = await inHost(
    `console.log(JSON.stringify(String(Bun.spawnSync({ cmd: ['sh', '-c', '${PARENT}'] }).stdout)))`,
    { path: bun, prelude: "import 'spawnkeep/register'" },
  )
  expect(parent).toBe('bun\n')
})

describe.skipIf(!deno)('Deno', () => {
  test('does not let the addon get around a limited --allow-run', async () => {
    const { stdout, stderr } = await startHost(
      `console.log(await sk.run({ argv: ['true'] }).catch(({ code }) => code), String(sk.execFileSync('/bin/echo', ['hi'])), sk.spawnSync('/bin/true').pid ?? 'refused')`,
      {
        path: deno,
        flags: denoFlags(
          '--allow-read',
          '--allow-env',
          '--allow-sys',
          '--allow-ffi',
          '--allow-run=/bin/echo',
        ),
        // Deno refuses to pass these on under a limited --allow-run.
        env: { ...denoEnv, LD_LIBRARY_PATH: undefined, LD_PRELOAD: undefined },
      },
    ).ended
    expect(stdout).toBe('ERR_ACCESS_DENIED hi\n refused\n')
    expect(stderr.match(/not contained.*/g)).toEqual([expect.stringContaining('permission')])
  })

  test('forks a script from its own package cache by itself, with the warning', async () => {
    const folder = `${scratch()}/npm/registry.example/tool/1.0.0`
    mkdirSync(folder, { recursive: true })
    const script = write(folder, 'main.mjs', "console.log('ran'); process.disconnect()")
    const options = { path: deno, flags: denoFlags('-A'), env: denoEnv }
    const { stdout, stderr } = await startHost(`sk.fork('${script}')`, options).ended
    expect([stdout, stderr]).toEqual(['ran\n', expect.stringContaining("Deno's own cache")])
  })
})
