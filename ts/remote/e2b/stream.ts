// One subscription to the far side's output: an SDK command handle, for as long as it lasts.

import { performance } from 'node:perf_hooks'
import type { E2bSandbox } from '../../../types/remote.js'
import { deferred, noop } from '../../support/async.ts'

type Options = Parameters<E2bSandbox['commands']['connect']>[1]
type SdkHandle = Awaited<ReturnType<E2bSandbox['commands']['connect']>>

/**
 * In an SDK without `retainOutput`, a handle keeps all that it has seen, and throws at 512 MiB. It is
 * replaced at this size, while most of that text is still young enough for a quick collection to free.
 */
const FULL_BYTES = 2 << 20

export interface Listeners {
  /** Called once, before any output. */
  onSubscribed?(): void
  onStdout(text: string): void
  onStderr(text: string): void
}

export class Stream {
  /** Resolves when the stream is over: true if that is because the process has exited. */
  readonly over = deferred<boolean>()
  /** Resolves when it should be replaced, in good order. */
  readonly spent = deferred()
  heardAt = performance.now()
  pid = -1
  #handle: SdkHandle | undefined
  /** How much more the handle may be given. */
  #room = FULL_BYTES
  #live = true

  static async open(
    subscribe: (options: Options) => Promise<SdkHandle>,
    listeners: Listeners,
    signal: AbortSignal,
  ): Promise<Stream> {
    const stream = new Stream()
    let subscribed = false
    const announce = (): void => {
      if (!subscribed) listeners.onSubscribed?.()
      subscribed = true
    }
    const pass =
      (listener: (text: string) => void) =>
      (text: string): void => {
        if (!stream.#live) return
        announce()
        stream.heardAt = performance.now()
        if ((stream.#room -= text.length) <= 0) stream.spent.resolve()
        listener(text)
      }
    // The SDK's default timeout would kill the process after a minute.
    const handle = await subscribe({
      timeoutMs: 0,
      retainOutput: false,
      signal,
      onStdout: pass(listeners.onStdout),
      onStderr: pass(listeners.onStderr),
    })
    announce()
    // An SDK that has obeyed `retainOutput` has no text to show.
    if ('stdout' in handle && handle.stdout === undefined) stream.#room = Infinity
    stream.#handle = handle
    stream.pid = handle.pid
    handle.wait().then(
      () => stream.over.resolve(true),
      (error: unknown) => stream.over.resolve(nameOf(error) === 'CommandExitError'),
    )
    return stream
  }

  close(): void {
    this.#live = false
    this.over.resolve(false)
    this.#handle?.disconnect().catch(noop)
    this.#handle = undefined
  }
}

/** The SDK's errors are told apart by name, so that it never has to be imported. */
export function nameOf(error: unknown): string | undefined {
  return (error as Error | undefined)?.name
}
