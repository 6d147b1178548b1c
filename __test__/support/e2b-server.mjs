// A stand-in for E2B's process service and API, on loopback, that runs real processes.
//
// It has the service's hazards: output is discarded while nobody is subscribed, concurrent input
// arrives out of order, a disconnect gives no EOF, the default timeout kills, and uploads are not
// executable. `faults` adds the rest.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox } from 'e2b'

/** A sandbox of the real SDK, all of whose requests go to `url`. */
export function sandboxAt(url, Class = Sandbox) {
  for (const name of Object.keys(process.env)) if (name.startsWith('E2B_')) delete process.env[name]
  return Class.create({ debug: true, sandboxUrl: url, apiUrl: url, apiKey: `e2b_${'0'.repeat(40)}` })
}

function envelope(flags, message) {
  const body = Buffer.from(JSON.stringify(message))
  const header = Buffer.from([flags, 0, 0, 0, 0])
  header.writeUInt32BE(body.length, 1)
  return Buffer.concat([header, body])
}

const reply = (response, status, body) =>
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))

export async function startE2b(home) {
  const processes = new Map()
  const faults = {
    /** The proxy answers 502. */
    unreachable: false,
    /** The API does not know the sandbox. */
    gone: false,
    /** The API does not know the sandbox for this many requests. */
    spurious404s: 0,
    /** The API says that the sandbox is paused. Any request to the sandbox itself resumes it. */
    paused: false,
    /** Called before the API answers. */
    onLookup: undefined,
    /** Requests to the sandbox wait for this function, and are dropped if their client has left by then. */
    delay: undefined,
    /** The most that input is delayed, in ms. */
    jitterMs: 2,
    /** Every nth input is delivered, and reported as failed. */
    repeatEvery: 0,
    /** This many uploads stop half way. */
    brokenUploads: 0,
    /** A stream is cut in the middle of a chunk, once it has carried this much. */
    cutAfterBytes: Infinity,
    /** The streams that exist carry nothing more, and do not close. */
    mute: () => streams().forEach((stream) => (stream.muted = true)),
    drop: () => streams().forEach((stream) => stream.destroy()),
  }
  const counts = {
    starts: 0,
    connects: 0,
    inputs: 0,
    uploads: 0,
    discarded: 0,
    largestStream: 0,
    requests: 0,
    lookups: 0,
    wakes: 0,
  }
  const streams = () => [...processes.values()].flatMap(({ subscribers }) => [...subscribers])
  let seed = 1

  function subscribe(request, response, child) {
    response.writeHead(200, { 'content-type': 'application/connect+json' })
    response.write(envelope(0, { event: { start: { pid: child.pid } } }))
    response.carried = 0
    child.subscribers.add(response)
    response.on('drain', () => child.stdout.resume())
    response.on('close', () => child.subscribers.delete(response) && child.stdout.resume())
    const timeout = Number(request.headers['connect-timeout-ms'])
    if (timeout) setTimeout(() => child.kill('SIGKILL'), Math.min(timeout, 500)).unref()
  }

  function publish(child, name, chunk) {
    if (child.subscribers.size === 0) counts.discarded += chunk.length
    for (const stream of child.subscribers) {
      if (stream.muted) continue
      counts.largestStream = Math.max(counts.largestStream, (stream.carried += chunk.length))
      const cut = stream.carried > faults.cutAfterBytes
      const data = { [name]: chunk.subarray(0, cut ? chunk.length >> 1 : undefined).toString('base64') }
      stream.muted = cut
      if (!stream.write(envelope(0, { event: { data } }), () => cut && stream.destroy())) child.stdout.pause()
    }
  }

  function start({ process: { cmd, args }, stdin }) {
    const env = { PATH: process.env.PATH, HOME: home }
    const child = spawn(cmd, args, {
      cwd: home,
      env,
      detached: true,
      stdio: [stdin ? 'pipe' : 'ignore', 'pipe', 'pipe'],
      timeout: 600_000,
    })
    processes.set(child.pid, Object.assign(child, { subscribers: new Set() }))
    child.stdin?.on('error', () => {})
    for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => publish(child, name, chunk))
    child.on('close', (code) => {
      processes.delete(child.pid)
      const end = envelope(0, { event: { end: { exitCode: code ?? -1, exited: code !== null } } })
      for (const stream of child.subscribers) stream.end(Buffer.concat([end, envelope(2, {})]))
    })
    return child
  }

  async function handle(request, response) {
    const { pathname, searchParams } = new URL(request.url, 'http://loopback')
    if (!pathname.startsWith('/sandboxes/')) {
      counts.requests++
      if (faults.paused) counts.wakes++
      faults.paused = false
    }
    const body = await buffer(request)
    if (pathname.startsWith('/sandboxes/')) {
      counts.lookups++
      faults.onLookup?.()
      return faults.gone || faults.spurious404s-- > 0
        ? reply(response, 404, { code: 404, message: 'not found' })
        : reply(response, 200, { sandboxID: 'test', state: faults.paused ? 'paused' : 'running' })
    }
    if (faults.delay) await faults.delay(pathname, response)
    if (response.destroyed) return
    if (faults.unreachable) return reply(response, 502, { code: 502, message: 'The sandbox was not found' })
    if (pathname === '/health') return response.writeHead(204).end()
    if (pathname === '/files') {
      counts.uploads++
      const form = await new Response(body, {
        headers: { 'content-type': request.headers['content-type'] },
      }).formData()
      const bytes = Buffer.from(await form.get('file').arrayBuffer())
      const [path, broken] = [searchParams.get('path'), faults.brokenUploads-- > 0]
      writeFileSync(path, broken ? bytes.subarray(0, 1000) : bytes, { mode: 0o644 })
      return broken
        ? reply(response, 500, { code: 500, message: 'disk trouble' })
        : reply(response, 200, [{ name: 'upload', type: 'file', path }])
    }

    const method = pathname.split('/').at(-1)
    const streaming = method === 'Start' || method === 'Connect'
    const message = JSON.parse(body.subarray(streaming ? 5 : 0))
    if (method === 'Start') return subscribe(request, response, (counts.starts++, start(message)))
    const child = processes.get(message.process.pid)
    const error = { code: 'not_found', message: 'no such process' }
    if (!child && !streaming) return reply(response, 404, error)
    if (!child)
      return response
        .writeHead(200, { 'content-type': 'application/connect+json' })
        .end(envelope(2, { error }))
    if (method === 'Connect') return subscribe(request, response, (counts.connects++, child))
    if (method === 'CloseStdin') child.stdin.end()
    if (method === 'SendSignal') child.kill('SIGKILL')
    if (method === 'SendInput') {
      const repeat = ++counts.inputs % faults.repeatEvery === 0
      seed = (seed * 48_271) % 2_147_483_647
      if (faults.jitterMs) await sleep(seed % (faults.jitterMs + 1))
      await new Promise((resolve) => child.stdin.write(Buffer.from(message.input.stdin, 'base64'), resolve))
      if (repeat) return reply(response, 502, { code: 502, message: 'upstream timed out' })
    }
    reply(response, 200, {})
  }

  const server = createServer((request, response) =>
    handle(request, response).catch(() => response.destroy()),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    faults,
    counts,
    streams,
    processes,
    stop() {
      for (const child of processes.values()) child.kill('SIGKILL')
      server.close().closeAllConnections()
    },
  }
}
