// Turns the sockets and servers that are sent over IPC into descriptors, and back.

import dgram from 'node:dgram'
import net from 'node:net'
import { addon } from '../../native/load.ts'
import { nodeError } from '../errors.ts'
import type { HostRuntime } from './runtime.ts'
import { stopReading } from './sockets.ts'

/** What Node's protocol says about a handle. `nativeKind` is Deno's addition. */
interface Header {
  cmd: 'NODE_HANDLE'
  type: string
  dgramType?: dgram.SocketType
  nativeKind?: 'tcp' | 'pipe'
}

export interface HandleMessage extends Header {
  msg: object | null
}

export interface OutgoingHandle {
  header: Header
  fd: number
  /** Called when the child has its own copy, or will never get one. */
  release(): void
}

/** Bun's has the descriptor, and Deno's makes a copy of it. */
interface NativeHandle {
  fd?: number
  fdForIpc?(): number
}

/** Returns `undefined` for a handle that has been closed. Its message is then sent alone, as in Node. */
export function readHandle(handle: unknown, keepOpen: boolean): OutgoingHandle | undefined {
  const [native, header] = describe(handle)
  if (!native) return undefined
  const copy = native.fdForIpc?.()
  const fd = copy ?? native.fd ?? -1
  if (fd < 0) throw unsendable()
  const givenAway = handle instanceof net.Socket && !keepOpen ? handle : undefined
  if (givenAway) stopReading(givenAway)
  return {
    header: { cmd: 'NODE_HANDLE', ...header },
    fd,
    release() {
      if (copy !== undefined) addon().closeDescriptor(copy)
      givenAway?.destroy()
    },
  }
}

function describe(handle: unknown): [NativeHandle | undefined, Omit<Header, 'cmd'>] {
  if (handle instanceof dgram.Socket) {
    const key = Object.getOwnPropertySymbols(handle).find(({ description }) =>
      /state/i.test(description ?? ''),
    )
    const native = key && Reflect.get(handle, key)?.handle
    return [native, { type: 'dgram.Socket', dgramType: Reflect.get(handle, 'type') }]
  }
  // The descriptor of a TLS socket would bypass its encryption.
  if (!(handle instanceof net.Socket || handle instanceof net.Server) || 'encrypted' in handle)
    throw unsendable()
  const isTcp = Object.hasOwn(Object(handle.address()), 'port')
  const type = handle instanceof net.Server ? 'net.Server' : 'net.Socket'
  return [Reflect.get(handle, '_handle'), { type, nativeKind: isTcp ? 'tcp' : 'pipe' }]
}

/** Takes over `fd`, and calls `onOpen` with the object that the child sent. */
export function openHandle(
  runtime: HostRuntime,
  header: Header,
  fd: number,
  onOpen: (handle: unknown) => void,
): void {
  if (header.type === 'net.Server') {
    const server: net.Server = net.createServer().listen({ fd }, () => onOpen(server))
  } else if (header.type === 'dgram.Socket') {
    const socket = dgram.createSocket(header.dgramType ?? 'udp4')
    socket.bind(runtime.datagramHandle(fd), () => onOpen(socket))
  } else onOpen(runtime.openSocket(fd, { allowHalfOpen: false }))
}

function unsendable(): Error {
  return nodeError('ERR_INVALID_HANDLE_TYPE', 'This handle type cannot be sent', {}, TypeError)
}
