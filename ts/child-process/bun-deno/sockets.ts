import type { Socket } from 'node:net'

interface NativeStream {
  reading?: boolean
  /** Deno's. */
  readStop?(): void
  /** Bun's. */
  pause?(): void
}

/** Stops the host from taking any more bytes of a socket that a child is to read. */
export function stopReading(socket: Partial<Socket>): void {
  const { _handle: handle } = socket as { _handle?: NativeStream }
  socket.pause?.()
  if (handle?.readStop) {
    handle.reading = false
    handle.readStop()
  } else if (handle?.pause) {
    handle.pause()
    // Unlike Node's, a socket of Bun's keeps the host alive even while it is not read.
    socket.unref?.()
    socket.once?.('resume', () => socket.ref?.())
  }
}
