// The methods of `Files`. Each checks its arguments, and makes one call to a server.

import { constants } from 'node:buffer'
import { Readable } from 'node:stream'
import type * as api from '../../index.js'
import * as check from '../spec/check.ts'
import { noop } from '../support/async.ts'
import type { Call } from './call.ts'
import { fileError } from './errors.ts'
import type { Answer, Operation, Request } from './protocol.ts'
import type { Service } from './service.ts'

const DEFAULT_MAX_BYTES = 64 << 20

/** No system takes a longer path, and the request must fit in a frame. */
const MAX_PATH_CHARS = 16 << 10

const offset = check.integer(0)
const utf8 = check.oneOf('utf8', 'utf-8')

/** `base` gives the directory from which a relative path starts, if that is not the server's own. */
export function filesOf(service: Service, base: () => Uint8Array = () => new Uint8Array()): api.Files {
  function request(path: unknown, operation: Operation, name = 'path'): Request {
    const made = { base: [...base()], path: check.text(path, name), operation }
    const longest = Math.max(made.path.length, operation.type === 'rename' ? operation.to.length : 0)
    if (longest <= MAX_PATH_CHARS) return made
    throw fileError(
      { ...made, path: `${made.path.slice(0, 100)}...`, operation: { type: 'stat' } },
      { code: 'ENAMETOOLONG' },
    )
  }
  const ask = (made: Request): Promise<Answer> => service.inTurn(made, undefined, (call) => call.result())

  async function readFile(path: string, options: unknown = {}): Promise<Buffer | string> {
    const given = check.fields(withEncoding(options), 'options', ['encoding', 'maxBytes', 'signal'])
    const isText = check.optional(utf8, given.encoding, 'options.encoding') !== undefined
    const most = isText ? constants.MAX_STRING_LENGTH : Math.min(constants.MAX_LENGTH, 2 ** 32)
    const maxBytes =
      check.optional(check.integer(0, most), given.maxBytes, 'options.maxBytes') ?? DEFAULT_MAX_BYTES
    // The one byte more shows that a file which did not say so is too long.
    const made = request(path, { type: 'read', start: 0, length: maxBytes + 1, maxBytes })
    const bytes = await service.inTurn(made, signalOf(given), gather)
    if (bytes.length > maxBytes) throw fileError(made, { code: 'OUTPUT_LIMIT' })
    return isText ? bytes.toString() : bytes
  }

  function createReadStream(path: string, options: unknown = {}): Readable {
    const given = check.fields(options, 'options', ['start', 'end', 'signal'])
    const start = check.optional(offset, given.start, 'options.start') ?? 0
    const last =
      given.end === Infinity ? undefined : check.optional(check.integer(start), given.end, 'options.end')
    const made = request(path, {
      type: 'read',
      start,
      length: last === undefined ? undefined : last - start + 1,
    })
    const signal = signalOf(given)
    let opening: Promise<Call> | undefined
    const cancel = (): void =>
      void opening?.then((call) => call.cancel(fileError(made, { code: 'ECANCELED' })), noop)
    return new Readable({
      ...(signal && { signal }),
      read() {
        void (opening ??= service.open(made, undefined))
          .then((call) => call.read())
          .then(
            (piece) => this.push(piece ?? null),
            (error) => this.destroy(error),
          )
      },
      destroy(error, callback) {
        cancel()
        callback(error)
      },
    })
  }

  async function writeFile(path: string, data: unknown, options: unknown = {}): Promise<void> {
    const given = check.fields(withEncoding(options), 'options', ['encoding', 'signal'])
    check.optional(utf8, given.encoding, 'options.encoding')
    const signal = signalOf(given)
    const made = request(path, { type: 'write' })
    if (typeof data === 'object' && data !== null && Symbol.asyncIterator in data)
      return await pour(data as AsyncIterable<unknown>, () => service.open(made, signal))
    const bytes = check.bytes(data, 'data')
    await service.inTurn(made, signal, async (call) => {
      await call.write(bytes, false)
      call.commit()
      await call.result()
    })
  }

  const flag = (value: unknown, name: string): boolean =>
    check.optional(check.flag, value, `options.${name}`) ?? false
  return {
    readFile: readFile as api.Files['readFile'],
    createReadStream,
    writeFile,
    async stat(path) {
      const { kind, size, mode, mtimeMs } = (await ask(request(path, { type: 'stat' }))) as Answer & {
        type: 'stat'
      }
      return { type: kind, size, mode, mtimeMs }
    },
    async readdir(path) {
      const list = async (call: Call): Promise<api.FileEntry[]> => (await call.result(), call.entries)
      return await service.inTurn(request(path, { type: 'readdir' }), undefined, list)
    },
    async mkdir(path, options = {}) {
      const { recursive } = check.fields(options, 'options', ['recursive'])
      await ask(request(path, { type: 'mkdir', recursive: flag(recursive, 'recursive') }))
    },
    async rename(from, to) {
      await ask(request(from, { type: 'rename', to: check.text(to, 'to') }, 'from'))
    },
    async rm(path, options = {}) {
      const { recursive, force } = check.fields(options, 'options', ['recursive', 'force'])
      await ask(
        request(path, { type: 'rm', recursive: flag(recursive, 'recursive'), force: flag(force, 'force') }),
      )
    },
    appeared: () => service.appeared(),
  }
}

function withEncoding(options: unknown): unknown {
  return typeof options === 'string' ? { encoding: options } : options
}

function signalOf({ signal }: { signal?: unknown }): AbortSignal | undefined {
  return check.optional(check.abortSignal, signal, 'options.signal')
}

/** The pieces are joined now and then, since a small one holds on to the whole chunk that it came in. */
async function gather(call: Call): Promise<Buffer> {
  const [joined, pieces]: [Buffer[], Buffer[]] = [[], []]
  for (let piece; (piece = await call.read());) {
    if (pieces.push(piece) === 1024) joined.push(Buffer.concat(pieces.splice(0)))
  }
  return Buffer.concat([...joined, ...pieces])
}

/** Writes what `source` gives. A failure on either side ends the other, even while the source is silent. */
async function pour(source: AsyncIterable<unknown>, open: () => Promise<Call>): Promise<void> {
  const stream = source instanceof Readable ? source : undefined
  // A stream may fail before it is first read, and its iterator tells of that.
  stream?.on('error', noop)
  const iterator = source[Symbol.asyncIterator]()
  let call: Call | undefined
  try {
    call = await open()
    for (;;) {
      const { done, value } = await call.unlessFailed(Promise.resolve(iterator.next()))
      if (done) break
      await call.write(check.bytes(value, 'each piece of data'), true)
    }
    call.commit()
    await call.result()
  } catch (error) {
    call?.cancel(error as Error)
    // A stream's iterator would only return after its next chunk, which may never come.
    stream?.destroy()
    void (async () => iterator.return?.())().catch(noop)
    throw error
  }
}
